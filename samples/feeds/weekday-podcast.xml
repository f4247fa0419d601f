<?xml version="1.0" encoding="UTF-8"?>
<rss version="2.0" xmlns:itunes="http://www.itunes.com/dtds/podcast-1.0.dtd">
<channel>
  <title>Example History Podcast</title>
  <link>https://podcast.example.net/</link>
  <description>Invented podcast episodes, to try newscat with</description>
  <item>
    <title>Episode 46: The last emperor of Rome</title>
    <link>https://podcast.example.net/46</link>
    <guid isPermaLink="false">episode-46</guid>
    <pubDate>Fri, 06 Mar 2026 06:30:00 GMT</pubDate>
    <enclosure url="https://podcast.example.net/46.mp3" length="31000000" type="audio/mpeg"/>
    <description>How a child came to rule the western empire in 475, and why historians still argue about when it fell. Subscribe wherever you listen, and leave us a review.</description>
    <itunes:summary>A daily show about the past.</itunes:summary>
  </item>
  <item>
    <title>Episode 45: The Black Death</title>
    <link>https://podcast.example.net/45</link>
    <guid isPermaLink="false">episode-45</guid>
    <pubDate>Thu, 05 Mar 2026 06:30:00 GMT</pubDate>
    <enclosure url="https://podcast.example.net/45.mp3" length="31000000" type="audio/mpeg"/>
    <description>The medieval plague killed a third of Europe. We follow it from the Crimea to London, and ask what it did to feudal society. Subscribe wherever you listen, and leave us a review.</description>
    <itunes:summary>A daily show about the past.</itunes:summary>
  </item>
  <item>
    <title>Episode 44: Viking ships</title>
    <link>https://podcast.example.net/44</link>
    <guid isPermaLink="false">episode-44</guid>
    <pubDate>Wed, 04 Mar 2026 06:30:00 GMT</pubDate>
    <enclosure url="https://podcast.example.net/44.mp3" length="31000000" type="audio/mpeg"/>
    <description>Norse raiders and traders reached Constantinople and Newfoundland. The sagas and chronicles tell how they sailed a thousand years ago. Subscribe wherever you listen, and leave us a review.</description>
    <itunes:summary>A daily show about the past.</itunes:summary>
  </item>
  <item>
    <title>Episode 43: Napoleon's hundred days</title>
    <link>https://podcast.example.net/43</link>
    <guid isPermaLink="false">episode-43</guid>
    <pubDate>Tue, 03 Mar 2026 06:30:00 GMT</pubDate>
    <enclosure url="https://podcast.example.net/43.mp3" length="31000000" type="audio/mpeg"/>
    <description>From exile on Elba to defeat at Waterloo in 1815: the story of the French emperor's last campaign. Subscribe wherever you listen, and leave us a review.</description>
    <itunes:summary>A daily show about the past.</itunes:summary>
  </item>
  <item>
    <title>Episode 42: Your questions</title>
    <link>https://podcast.example.net/42</link>
    <guid isPermaLink="false">episode-42</guid>
    <pubDate>Mon, 02 Mar 2026 06:30:00 GMT</pubDate>
    <enclosure url="https://podcast.example.net/42.mp3" length="31000000" type="audio/mpeg"/>
    <description>We answer letters about castles, kings and what people ate for breakfast in the Middle Ages. Subscribe wherever you listen, and leave us a review.</description>
    <itunes:summary>A daily show about the past.</itunes:summary>
  </item>
  <item>
    <title>Episode 41: The library of Alexandria</title>
    <link>https://podcast.example.net/41</link>
    <guid isPermaLink="false">episode-41</guid>
    <pubDate>Mon, 02 Mar 2026 00:30:00 GMT</pubDate>
    <enclosure url="https://podcast.example.net/41.mp3" length="31000000" type="audio/mpeg"/>
    <description>What ancient sources say about the scrolls that the Ptolemies collected, and the centuries over which they were lost. Subscribe wherever you listen, and leave us a review.</description>
    <itunes:summary>A daily show about the past.</itunes:summary>
  </item>
</channel>
</rss>
