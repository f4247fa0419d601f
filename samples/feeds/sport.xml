<?xml version="1.0" encoding="UTF-8"?>
<rss version="2.0">
<channel>
  <title>Example Sport</title>
  <link>https://sport.example.org/</link>
  <description>Invented sports news, to try newscat with</description>
  <item>
    <title>Qualifier stuns top seed to reach Wimbledon semi-final</title>
    <link>https://sport.example.org/2026/qualifier-stuns-top-seed-to</link>
    <guid>https://sport.example.org/2026/qualifier-stuns-top-seed-to</guid>
    <pubDate>Fri, 06 Mar 2026 15:00:00 GMT</pubDate>
    <category>Tennis</category>
    <description>The 19-year-old saved two match points and won the third set in a tie-break on Centre Court, in her first Grand Slam tournament.</description>
  </item>
  <item>
    <title>Late penalty sends Arsenal top of the Premier League</title>
    <link>https://sport.example.org/2026/late-penalty-sends-arsenal-top</link>
    <guid>https://sport.example.org/2026/late-penalty-sends-arsenal-top</guid>
    <pubDate>Fri, 06 Mar 2026 05:53:00 GMT</pubDate>
    <category>Football</category>
    <description>The striker scored in stoppage time after the goalkeeper was sent off, and the manager called it the best win of the season.</description>
  </item>
  <item>
    <title>Celtics beat Lakers in overtime to level NBA Finals</title>
    <link>https://sport.example.org/2026/celtics-beat-lakers-in-overtime</link>
    <guid>https://sport.example.org/2026/celtics-beat-lakers-in-overtime</guid>
    <pubDate>Thu, 05 Mar 2026 20:46:00 GMT</pubDate>
    <category>Basketball</category>
    <description>Boston's point guard had 38 points and 11 rebounds, and hit a three-pointer at the buzzer to tie the series at two games each.</description>
  </item>
  <item>
    <title>Rookie pitcher throws no-hitter as Yankees sweep Red Sox</title>
    <link>https://sport.example.org/2026/rookie-pitcher-throws-no-hitter</link>
    <guid>https://sport.example.org/2026/rookie-pitcher-throws-no-hitter</guid>
    <pubDate>Thu, 05 Mar 2026 11:39:00 GMT</pubDate>
    <category>Baseball</category>
    <description>The left-hander struck out twelve in nine innings, and a home run in the seventh was all the offense that New York needed.</description>
  </item>
  <item>
    <title>Backup quarterback leads Packers into the playoffs</title>
    <link>https://sport.example.org/2026/backup-quarterback-leads-packers-into</link>
    <guid>https://sport.example.org/2026/backup-quarterback-leads-packers-into</guid>
    <pubDate>Thu, 05 Mar 2026 02:32:00 GMT</pubDate>
    <category>NFL</category>
    <description>Green Bay scored two touchdowns in the fourth quarter and clinched the NFL's last wild-card place with an interception in the end zone.</description>
  </item>
  <item>
    <title>India take six wickets in a session to win second Test</title>
    <link>https://sport.example.org/2026/india-take-six-wickets-in</link>
    <guid>https://sport.example.org/2026/india-take-six-wickets-in</guid>
    <pubDate>Wed, 04 Mar 2026 17:25:00 GMT</pubDate>
    <category>Cricket</category>
    <description>England's batters collapsed to spin on the final day, 87 runs short, leaving the cricket series level.</description>
  </item>
  <item>
    <title>Rain turns Monaco Grand Prix into a test of tyres</title>
    <link>https://sport.example.org/2026/rain-turns-monaco-grand-prix</link>
    <guid>https://sport.example.org/2026/rain-turns-monaco-grand-prix</guid>
    <pubDate>Wed, 04 Mar 2026 08:18:00 GMT</pubDate>
    <category>Motorsport</category>
    <description>Ferrari's early pit stop won the Formula 1 race from fifth on the grid and cut the lead in the drivers' championship to four points.</description>
  </item>
  <item>
    <title>Birdie at the last hole wins the Masters by one shot</title>
    <link>https://sport.example.org/2026/birdie-at-the-last-hole</link>
    <guid>https://sport.example.org/2026/birdie-at-the-last-hole</guid>
    <pubDate>Tue, 03 Mar 2026 23:11:00 GMT</pubDate>
    <category>Golf</category>
    <description>A final round of 66 at Augusta gave the golfer a first major title after eleven years on the PGA Tour.</description>
  </item>
  <item>
    <title>Maple Leafs goalie stops 44 shots in Stanley Cup opener</title>
    <link>https://sport.example.org/2026/maple-leafs-goalie-stops-44</link>
    <guid>https://sport.example.org/2026/maple-leafs-goalie-stops-44</guid>
    <pubDate>Tue, 03 Mar 2026 14:04:00 GMT</pubDate>
    <category>Hockey</category>
    <description>Toronto scored twice on the power play in the third period to win the first game of the NHL final.</description>
  </item>
  <item>
    <title>Ireland score four tries to clinch the Six Nations</title>
    <link>https://sport.example.org/2026/ireland-score-four-tries-to</link>
    <guid>https://sport.example.org/2026/ireland-score-four-tries-to</guid>
    <pubDate>Tue, 03 Mar 2026 05:57:00 GMT</pubDate>
    <category>Rugby</category>
    <description>A dominant scrum and a flawless fly-half were too much for Wales in the last rugby match of the championship.</description>
  </item>
</channel>
</rss>
