<?xml version="1.0" encoding="UTF-8"?>
<rss version="2.0">
<channel>
  <title>The Example Courier</title>
  <link>https://courier.example.org/</link>
  <description>Invented general news, to try newscat with</description>
  <item>
    <title>Senate passes budget bill after all-night debate</title>
    <link>https://courier.example.org/2026/senate-passes-budget-bill-after</link>
    <guid>https://courier.example.org/2026/senate-passes-budget-bill-after</guid>
    <pubDate>Fri, 06 Mar 2026 17:00:00 GMT</pubDate>
    <category>Politics</category>
    <description>Lawmakers voted 54 to 46 to fund the government through September, sending the bill to the House two days before a shutdown deadline.</description>
  </item>
  <item>
    <title>Voters head to the polls in tight race for governor</title>
    <link>https://courier.example.org/2026/voters-head-to-the-polls</link>
    <guid>https://courier.example.org/2026/voters-head-to-the-polls</guid>
    <pubDate>Fri, 06 Mar 2026 07:53:00 GMT</pubDate>
    <category>Politics</category>
    <description>Both candidates spent the last day of the campaign in the suburbs, where early voting has broken records and polls show the election too close to call.</description>
  </item>
  <item>
    <title>Supreme Court agrees to hear challenge to surveillance law</title>
    <link>https://courier.example.org/2026/supreme-court-agrees-to-hear</link>
    <guid>https://courier.example.org/2026/supreme-court-agrees-to-hear</guid>
    <pubDate>Thu, 05 Mar 2026 22:46:00 GMT</pubDate>
    <category>Courts</category>
    <description>The justices will decide whether an appeals court was right to rule that searches without a warrant violate the Constitution.</description>
  </item>
  <item>
    <title>Ceasefire talks resume as foreign ministers meet in Geneva</title>
    <link>https://courier.example.org/2026/ceasefire-talks-resume-as-foreign</link>
    <guid>https://courier.example.org/2026/ceasefire-talks-resume-as-foreign</guid>
    <pubDate>Thu, 05 Mar 2026 13:39:00 GMT</pubDate>
    <category>World</category>
    <description>United Nations envoys said both sides had agreed to exchange prisoners, but diplomats warned that sanctions remain the main obstacle to a peace deal.</description>
  </item>
  <item>
    <title>Asylum claims at the border fall for a third month</title>
    <link>https://courier.example.org/2026/asylum-claims-at-the-border</link>
    <guid>https://courier.example.org/2026/asylum-claims-at-the-border</guid>
    <pubDate>Thu, 05 Mar 2026 04:32:00 GMT</pubDate>
    <category>Politics</category>
    <description>Immigration officials credit new visa routes for migrants, while advocates say families are waiting longer in detention before deportation hearings.</description>
  </item>
  <item>
    <title>Earthquake kills at least 12 and leaves thousands homeless</title>
    <link>https://courier.example.org/2026/earthquake-kills-at-least-12</link>
    <guid>https://courier.example.org/2026/earthquake-kills-at-least-12</guid>
    <pubDate>Wed, 04 Mar 2026 19:25:00 GMT</pubDate>
    <category>World</category>
    <description>Rescue workers searched collapsed buildings through the night after the magnitude 6.4 quake, as aftershocks and landslides blocked roads to mountain villages.</description>
  </item>
  <item>
    <title>Police arrest three men after armed robbery at jewellery store</title>
    <link>https://courier.example.org/2026/police-arrest-three-men-after</link>
    <guid>https://courier.example.org/2026/police-arrest-three-men-after</guid>
    <pubDate>Wed, 04 Mar 2026 10:18:00 GMT</pubDate>
    <category>Local</category>
    <description>Detectives said the suspects were charged with robbery and assault after officers found a stolen car and a handgun two streets away.</description>
  </item>
  <item>
    <title>Study links poor sleep to higher risk of heart disease</title>
    <link>https://courier.example.org/2026/study-links-poor-sleep-to</link>
    <guid>https://courier.example.org/2026/study-links-poor-sleep-to</guid>
    <pubDate>Wed, 04 Mar 2026 01:11:00 GMT</pubDate>
    <category>Health</category>
    <description>Doctors who followed 40,000 patients found that adults sleeping under six hours a night had higher blood pressure and more strokes.</description>
  </item>
  <item>
    <title>Schools struggle to hire teachers as new term begins</title>
    <link>https://courier.example.org/2026/schools-struggle-to-hire-teachers</link>
    <guid>https://courier.example.org/2026/schools-struggle-to-hire-teachers</guid>
    <pubDate>Tue, 03 Mar 2026 16:04:00 GMT</pubDate>
    <category>Education</category>
    <description>One district in five has classrooms without a qualified teacher, and universities report fewer students training for the profession.</description>
  </item>
  <item>
    <title>A weeknight recipe for lemon chicken with white beans</title>
    <link>https://courier.example.org/2026/a-weeknight-recipe-for-lemon</link>
    <guid>https://courier.example.org/2026/a-weeknight-recipe-for-lemon</guid>
    <pubDate>Tue, 03 Mar 2026 07:57:00 GMT</pubDate>
    <category>Food</category>
    <description>Roast the thighs with garlic and olive oil, stir the beans into the pan juices, and dinner is ready in forty minutes.</description>
  </item>
  <item>
    <title>Ten quiet islands to visit before the summer crowds</title>
    <link>https://courier.example.org/2026/ten-quiet-islands-to-visit</link>
    <guid>https://courier.example.org/2026/ten-quiet-islands-to-visit</guid>
    <pubDate>Mon, 02 Mar 2026 22:50:00 GMT</pubDate>
    <category>Travel</category>
    <description>Our travel guide picks beaches, small hotels and walking trails that tourists can reach by ferry, with tips on cheap flights.</description>
  </item>
  <item>
    <title>Central bank holds interest rates steady as inflation cools</title>
    <link>https://courier.example.org/2026/central-bank-holds-interest-rates</link>
    <guid>https://courier.example.org/2026/central-bank-holds-interest-rates</guid>
    <pubDate>Mon, 02 Mar 2026 13:43:00 GMT</pubDate>
    <category>Economy</category>
    <description>Policymakers kept borrowing costs on hold for a third meeting, saying that consumer prices are rising more slowly, and signalled cuts later this year.</description>
  </item>
</channel>
</rss>
