<?xml version="1.0" encoding="UTF-8"?>
<rss version="2.0" xmlns:content="http://purl.org/rss/1.0/modules/content/">
<channel>
  <title>Example Science and Technology</title>
  <link>https://science.example.org/</link>
  <description>Invented science news, to try newscat with</description>
  <item>
    <title>Webb telescope finds water vapour around a rocky planet</title>
    <link>https://science.example.org/2026/webb-telescope-finds-water-vapour</link>
    <guid>https://science.example.org/2026/webb-telescope-finds-water-vapour</guid>
    <pubDate>Fri, 06 Mar 2026 14:00:00 GMT</pubDate>
    <category>Space</category>
    <description>Astronomers say the exoplanet, 48 light-years from Earth, may have an atmosphere. NASA will observe its star again next year.</description>
    <content:encoded><![CDATA[<p>Astronomers say the exoplanet, 48 light-years from Earth, may have an atmosphere. NASA will observe its star again next year.</p><p>The signal is faint, and spots on the star could mimic it. Four more orbits should settle the matter.</p>]]></content:encoded>
  </item>
  <item>
    <title>Jaguar numbers recover in protected Amazon forest</title>
    <link>https://science.example.org/2026/jaguar-numbers-recover-in-protected</link>
    <guid>https://science.example.org/2026/jaguar-numbers-recover-in-protected</guid>
    <pubDate>Fri, 06 Mar 2026 04:53:00 GMT</pubDate>
    <category>Nature</category>
    <description>Scientists using camera traps counted twice as many of the big cats as a decade ago, a rare success for wildlife conservation of a threatened species.</description>
    <content:encoded><![CDATA[<p>Scientists using camera traps counted twice as many of the big cats as a decade ago, a rare success for wildlife conservation of a threatened species.</p><p>Biologists say that corridors between reserves let the animals find mates and prey.</p>]]></content:encoded>
  </item>
  <item>
    <title>Antarctic ice is melting faster than climate models predicted</title>
    <link>https://science.example.org/2026/antarctic-ice-is-melting-faster</link>
    <guid>https://science.example.org/2026/antarctic-ice-is-melting-faster</guid>
    <pubDate>Thu, 05 Mar 2026 19:46:00 GMT</pubDate>
    <category>Climate</category>
    <description>Warming oceans are thinning glaciers from below, researchers report, and sea levels will rise sooner unless carbon emissions fall.</description>
    <content:encoded><![CDATA[<p>Warming oceans are thinning glaciers from below, researchers report, and sea levels will rise sooner unless carbon emissions fall.</p><p>The team drew on thirty years of satellite measurements of the ice sheet.</p>]]></content:encoded>
  </item>
  <item>
    <title>Archaeologists uncover 3,000-year-old tomb in Egypt</title>
    <link>https://science.example.org/2026/archaeologists-uncover-3-000-year</link>
    <guid>https://science.example.org/2026/archaeologists-uncover-3-000-year</guid>
    <pubDate>Thu, 05 Mar 2026 10:39:00 GMT</pubDate>
    <category>Archaeology</category>
    <description>The excavation revealed painted coffins, pottery and the skeletons of an ancient family buried near a temple.</description>
    <content:encoded><![CDATA[<p>The excavation revealed painted coffins, pottery and the skeletons of an ancient family buried near a temple.</p><p>Radiocarbon dates place the burial in the late Bronze Age.</p>]]></content:encoded>
  </item>
  <item>
    <title>Physicists measure the mass of an elusive particle</title>
    <link>https://science.example.org/2026/physicists-measure-the-mass-of</link>
    <guid>https://science.example.org/2026/physicists-measure-the-mass-of</guid>
    <pubDate>Thu, 05 Mar 2026 01:32:00 GMT</pubDate>
    <category>Physics</category>
    <description>The experiment at the Large Hadron Collider agrees with quantum theory, and leaves less room for some ideas about dark matter.</description>
    <content:encoded><![CDATA[<p>The experiment at the Large Hadron Collider agrees with quantum theory, and leaves less room for some ideas about dark matter.</p><p>The result took ten years of proton collisions to collect.</p>]]></content:encoded>
  </item>
  <item>
    <title>Ransomware gang exploits flaw in popular VPN software</title>
    <link>https://science.example.org/2026/ransomware-gang-exploits-flaw-in</link>
    <guid>https://science.example.org/2026/ransomware-gang-exploits-flaw-in</guid>
    <pubDate>Wed, 04 Mar 2026 16:25:00 GMT</pubDate>
    <category>Security</category>
    <description>Security researchers urge customers to patch the vulnerability, which hackers have used to steal passwords and install malware.</description>
    <content:encoded><![CDATA[<p>Security researchers urge customers to patch the vulnerability, which hackers have used to steal passwords and install malware.</p><p>The attackers breached at least forty networks before an update was released.</p>]]></content:encoded>
  </item>
  <item>
    <title>New open-source AI model rivals the largest chatbots</title>
    <link>https://science.example.org/2026/new-open-source-ai-model</link>
    <guid>https://science.example.org/2026/new-open-source-ai-model</guid>
    <pubDate>Wed, 04 Mar 2026 07:18:00 GMT</pubDate>
    <category>AI</category>
    <description>The language model runs on a single laptop and matches ChatGPT on coding tests, its developers say, in a sign that artificial intelligence is getting cheaper.</description>
    <content:encoded><![CDATA[<p>The language model runs on a single laptop and matches ChatGPT on coding tests, its developers say, in a sign that artificial intelligence is getting cheaper.</p><p>Independent machine learning researchers have yet to repeat the tests.</p>]]></content:encoded>
  </item>
  <item>
    <title>Android update brings longer battery life to older phones</title>
    <link>https://science.example.org/2026/android-update-brings-longer-battery</link>
    <guid>https://science.example.org/2026/android-update-brings-longer-battery</guid>
    <pubDate>Tue, 03 Mar 2026 22:11:00 GMT</pubDate>
    <category>Mobile</category>
    <description>Google says the release limits background apps, and it reaches Pixel and Samsung Galaxy smartphones this week.</description>
    <content:encoded><![CDATA[<p>Google says the release limits background apps, and it reaches Pixel and Samsung Galaxy smartphones this week.</p><p>The update also adds a setting that stops charging at 80 percent.</p>]]></content:encoded>
  </item>
  <item>
    <title>Linux kernel release speeds up file systems</title>
    <link>https://science.example.org/2026/linux-kernel-release-speeds-up</link>
    <guid>https://science.example.org/2026/linux-kernel-release-speeds-up</guid>
    <pubDate>Tue, 03 Mar 2026 13:04:00 GMT</pubDate>
    <category>Software</category>
    <description>Developers also added drivers written in Rust and fixed hundreds of bugs in the open-source operating system.</description>
    <content:encoded><![CDATA[<p>Developers also added drivers written in Rust and fixed hundreds of bugs in the open-source operating system.</p><p>Most distributions will ship the new version in the spring.</p>]]></content:encoded>
  </item>
  <item>
    <title>Social media platforms test feeds without algorithms</title>
    <link>https://science.example.org/2026/social-media-platforms-test-feeds</link>
    <guid>https://science.example.org/2026/social-media-platforms-test-feeds</guid>
    <pubDate>Tue, 03 Mar 2026 04:57:00 GMT</pubDate>
    <category>Internet</category>
    <description>Instagram and TikTok will let users see posts in the order they were shared, after complaints about how the apps recommend videos.</description>
    <content:encoded><![CDATA[<p>Instagram and TikTok will let users see posts in the order they were shared, after complaints about how the apps recommend videos.</p><p>The option appears in the settings of both websites next month.</p>]]></content:encoded>
  </item>
</channel>
</rss>
