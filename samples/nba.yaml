# One category against everything else. docs/no-labels.md makes a tag of it.
nba:
  description: The National Basketball Association
  keywords: [nba, lakers, celtics, knicks, 76ers, heat, magic, jazz]
  not: [wnba]
misc:
  description: Everything else
