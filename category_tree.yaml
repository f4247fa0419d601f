# newscat's default categories. Keywords decide only where the model is unsure, so each
# should point to its category on its own. docs/tables.md describes the format.
# iptc is the nearest IPTC Media Topic (https://iptc.org/standards/media-topics/, CC BY 4.0).
business:
  description: Companies, markets and money
  iptc: "04000000"  # economy, business and finance
  keywords: [investors, shareholders, revenue, wall street, profits]
  wikipedia: Business
  children:
    agriculture:
      description: Farms, fishing and the food trade
      iptc: "20000210"  # agriculture
      keywords: [farmers, farming, agriculture, agricultural, livestock, crop yields, farmland, fisheries, fertilizer, soybean, poultry]
    autos:
      description: Cars and their makers
      iptc: "20000296"  # automotive
      keywords: [automaker, automakers, carmaker, carmakers, electric vehicles, car sales, general motors, volkswagen, toyota, suv, dealership]
    banking:
      description: Banks, insurers and payments
      iptc: "20000274"  # banking
      keywords: [banking, banks, bankers, insurers, insurer, fintech, jpmorgan, credit suisse, wells fargo, hsbc, barclays, mastercard]
    companies:
      description: Results, deals and management
      iptc: "20000170"  # business information
      keywords: [merger, takeover bid, bankruptcy, quarterly earnings, chief executive, layoffs, conglomerate, ipo]
    crypto:
      description: Cryptocurrencies and blockchains
      iptc: "20001279"  # cryptocurrency
      keywords: [bitcoin, ethereum, crypto, cryptocurrency, cryptocurrencies, stablecoin, stablecoins, blockchain, coinbase, binance, dogecoin, solana, nft]
    economy:
      description: Growth, prices, interest rates and trade
      iptc: "20000344"  # economy
      keywords: [inflation, recession, gdp, federal reserve, interest rates, central bank, unemployment, jobs report, trade deficit, economists]
    energy:
      description: Oil, gas and electricity
      iptc: "20000256"  # energy and resource
      keywords: [opec, crude oil, oil prices, natural gas, gas prices, power grid, refinery, exxon, energy bills, lng]
    labor:
      description: Unions, strikes, wages and employment law
      iptc: "09000000"  # labour
      keywords: [labor union, trade union, unionize, minimum wage, collective bargaining, picket line, strike action, teamsters, uaw, gig workers]
    markets:
      description: Stocks, bonds, currencies and commodities
      iptc: "20000385"  # market and exchange
      keywords: [stock market, stocks, nasdaq, dow jones, s&p 500, ftse, bond yields, hedge fund, treasury yields, etf]
    personal-finance:
      description: Saving, borrowing, taxes and retirement
      iptc: "20000287"  # personal finance and investment
      keywords: [retirement savings, credit card, credit score, savings account, tax return, student loans, pension, roth ira, life insurance]
    real-estate:
      description: Housing and commercial property
      iptc: "20000235"  # construction and property
      keywords: [real estate, housing market, house prices, home prices, home sales, mortgage rates, landlords, homebuyers, property market]
    retail:
      description: Shops and consumer brands
      iptc: "20000252"  # retail
      keywords: [retailer, retailers, retail sales, supermarket, supermarkets, department store, store closures, walmart, tesco, e-commerce]
    startups:
      description: Founders and venture capital
      iptc: "20001158"  # start-up and entrepreneurial business
      keywords: [startup, startups, start-ups, venture capital, seed round, seed funding, y combinator, entrepreneurs, entrepreneurship, angel investor]
    transport:
      description: Airlines, rail, shipping and transit
      iptc: "20000337"  # transport
      keywords: [airlines, airline, railway, railroad, amtrak, high-speed rail, public transit, freight, container ship, boeing, airbus]
entertainment:
  description: Film, music, television and the arts
  iptc: "01000000"  # arts, culture, entertainment and media
  keywords: [hollywood, showbiz, comedian]
  wikipedia: Entertainment
  children:
    art:
      description: Art, photography, design and architecture
      iptc: "20000031"  # visual arts
      keywords: [art gallery, art museum, sculpture, sculptor, paintings, biennale, artwork, picasso, banksy, sotheby's, photography, photographer, typography, graphic design, illustrator]
    books:
      description: Books, poetry and writing
      iptc: "20000013"  # literature
      keywords: [novelist, memoir, book review, booker prize, debut novel, poetry, short stories, bestseller, paperback]
    celebrity:
      description: Famous people and royals
      iptc: "20000505"  # celebrity
      keywords: [celebrity, celebrities, kardashian, red carpet, paparazzi, prince harry, meghan markle, met gala]
    comics:
      description: Comics, anime and manga
      iptc: "20000004"  # cartoon
      keywords: [comics, comic book, graphic novel, manga, anime, webcomic, cartoonist, crunchyroll]
    games:
      description: Video and tabletop games
      iptc: "20000540"  # game
      keywords: [video game, video games, playstation, ps5, xbox, nintendo, gameplay, fortnite, minecraft, pokemon, rpg, esports, board game, tabletop, warhammer]
    media:
      description: Journalism, radio and the media trade
      iptc: "20000045"  # mass media
      keywords: [journalism, newsroom, newsrooms, newspapers, broadcaster, news anchor, radio station, editor in chief, pulitzer]
    movies:
      description: Films and filmmaking
      iptc: "20000005"  # cinema
      keywords: [box office, movie, movies, film festival, oscars, filmmaker, screenplay, biopic, sundance]
    music:
      description: Music and musicians
      iptc: "20000018"  # music
      keywords: [album, singer, rapper, songwriter, grammy, grammys, guitarist, orchestra, concert tour, eurovision]
    stage:
      description: Theater, comedy and dance
      iptc: "20000029"  # theatre
      keywords: [broadway, playwright, ballet, opera house, west end, tony awards, choreographer, theatre review, stand-up comedy]
    television:
      description: Television and streaming series
      iptc: "20000051"  # television
      keywords: [sitcom, tv series, tv show, season finale, emmy, emmys, showrunner, miniseries, reality show, hbo]
life:
  description: Health, home and everyday living
  iptc: "10000000"  # lifestyle and leisure
  keywords: [lifestyle, self-care, wellbeing]
  wikipedia: Everyday life
  children:
    careers:
      description: Work life and productivity
      iptc: "20000509"  # employment
      keywords: [job interview, job search, career advice, cover letter, coworkers, remote work, work-life balance, procrastination, time management, freelancing]
    education:
      description: Schools, universities and learning
      iptc: "05000000"  # education
      keywords: [teachers, classroom, curriculum, tuition, school district, college admissions, pupils, universities, exams]
    family:
      description: Parents and children
      iptc: "20000780"  # family
      keywords: [parenting, toddler, toddlers, childcare, motherhood, fatherhood, baby names, grandparents, breastfeeding]
    fitness:
      description: Exercise and training
      iptc: "20001239"  # exercise and fitness
      keywords: [workout, workouts, gym, strength training, yoga, pilates, crossfit, deadlift, cardio, kettlebell]
    food:
      description: Cooking, restaurants and drink
      iptc: "20000568"  # food and drink enthusiasm
      keywords: [recipe, recipes, chef, restaurant review, baking, cooking, dessert, cocktail, cuisine, sourdough]
    health:
      description: Health and medicine
      iptc: "07000000"  # health
      keywords: [cancer, vaccine, vaccines, diabetes, symptoms, mental health, obesity, dementia, clinical trial, weight loss]
    hobbies:
      description: Crafts, DIY and the outdoors
      iptc: "20000550"  # hobby
      keywords: [knitting, crochet, sewing, quilting, woodworking, hiking, camping, ham radio, birdwatching, geocaching]
    home:
      description: Houses, interiors and gardens
      iptc: "20000570"  # house and home
      keywords: [interior design, home decor, gardening, houseplants, living room, furniture, declutter, home improvement]
    pets:
      description: Pets and their care
      iptc: "20000500"  # animal
      keywords: [pets, puppy, puppies, kitten, kittens, dog owners, dog training, dog breeds, veterinarian, animal shelter]
    relationships:
      description: Dating, marriage and friendship
      iptc: "20000782"  # Dating and Relationships
      keywords: [dating, divorce, wedding, weddings, breakup, bride, marriage advice, sex life]
    religion:
      description: Faith and religious institutions
      iptc: "12000000"  # religion
      keywords: [pope, vatican, catholic, bible, rabbi, ramadan, archbishop, buddhist, evangelical, theology, sermon, gospel, scripture]
    shopping:
      description: Deals and buying guides
      iptc: "20000243"  # consumer goods
      keywords: [black friday, cyber monday, prime day, best deals, gift guide, buying guide, coupon, promo code, lowest price]
    style:
      description: Fashion and beauty
      iptc: "20000011"  # fashion
      keywords: [fashion, skincare, makeup, couture, menswear, handbag, hairstyle, outfits, catwalk]
    travel:
      description: Trips and destinations
      iptc: "20000563"  # travel and tourism
      keywords: [tourists, tourism, travelers, travellers, vacation, itinerary, cruise ship, hotels, sightseeing]
politics:
  description: Government, elections and world affairs
  iptc: "11000000"  # politics and government
  keywords: [lawmakers, republicans, democrats, politicians, bipartisan]
  wikipedia: Politics
  children:
    courts:
      description: Courts, judges and the law
      iptc: "20000106"  # judiciary
      keywords: [supreme court, appeals court, federal judge, attorney general, justice department, unconstitutional, special counsel]
    defense:
      description: Armed forces, budgets and weapons
      iptc: "20000598"  # national security
      keywords: [pentagon, nato, armed forces, air force, defense secretary, troops, warship, missile defense, military aid]
    elections:
      description: Campaigns and voting
      iptc: "20000574"  # election
      keywords: [election, elections, voters, ballot, ballots, midterms, polling station, presidential candidate, referendum, caucuses]
    government:
      description: Government, policy and parties
      iptc: "20000593"  # government
      keywords: [congress, senate, white house, parliament, legislation, government shutdown, executive order, impeachment, downing street]
    immigration:
      description: Migration, asylum and borders
      iptc: "20000771"  # immigration
      keywords: [immigration, immigrants, migrants, asylum, deportation, deportations, refugees, border patrol]
    rights:
      description: Civil rights, protest, inequality and social issues
      iptc: "20000587"  # fundamental rights
      keywords: [civil rights, human rights, racism, discrimination, lgbtq, transgender, feminism, abortion rights, free speech, protesters]
    war:
      description: Fighting, terrorism and ceasefires
      iptc: "16000000"  # conflict, war and peace
      keywords: [ceasefire, cease-fire, airstrike, airstrikes, shelling, war crimes, counteroffensive, militants, terrorist attack, drone strike, hamas]
    world:
      description: Diplomacy and other countries' affairs
      iptc: "20000638"  # international relations
      keywords: [united nations, sanctions, foreign minister, diplomats, kremlin, peace talks, taliban, ambassador, foreign policy]
science:
  description: Research and the natural world
  iptc: "13000000"  # science and technology
  keywords: [scientists, scientific, researchers]
  wikipedia: Science
  children:
    archaeology:
      description: Excavations and ancient remains
      iptc: "20000744"  # archaeology
      keywords: [archaeologists, archaeologist, archaeology, archaeological, bronze age, iron age, neolithic, neanderthal, neanderthals, ancient tomb, pharaoh]
    biology:
      description: Living things and wildlife
      iptc: "20000719"  # biology
      keywords: [biologists, genome, new species, dinosaur, dinosaurs, fossils, microbes, crispr, evolutionary]
    earth:
      description: Geology and oceans
      iptc: "20000727"  # geology
      keywords: [geology, geologists, geological, tectonic, volcanic, magma, seismic, oceanography, ocean currents, seafloor]
    environment:
      description: Climate, pollution and conservation
      iptc: "06000000"  # environment
      keywords: [climate change, global warming, biodiversity, deforestation, greenhouse gas, endangered species, glaciers, coral reefs, pollution]
    history:
      description: The human past
      iptc: "20000747"  # history
      keywords: [historian, historians, medieval, middle ages, roman empire, world war ii, wwii, 18th century, 19th century]
    mathematics:
      description: Mathematics and statistics
      iptc: "20000715"  # mathematics
      keywords: [mathematics, mathematician, mathematicians, theorem, algebra, calculus, geometry, topology, prime numbers, polynomial]
    physics:
      description: Physics and chemistry
      iptc: "20000731"  # physics
      keywords: [physicists, physics, quantum mechanics, particle accelerator, cern, superconductor, neutrino, neutrinos, nuclear fusion, higgs, chemists]
    psychology:
      description: The mind and brain research
      iptc: "20000753"  # psychology
      keywords: [psychology, psychologist, psychologists, neuroscience, neuroscientists, neurons, cognitive science, cognition]
    space:
      description: Astronomy and spaceflight
      iptc: "20000718"  # astronomy
      keywords: [nasa, astronomers, astronaut, astronauts, spacecraft, asteroid, exoplanet, black hole, telescope, spacex, solar eclipse]
sports:
  description: Games, athletes and results
  iptc: "15000000"  # sport
  keywords: [championship, playoffs, head coach, athletes, semifinal, quarterfinal]
  wikipedia: Sport
  children:
    american-football:
      description: Professional and college American football
      iptc: "20000823"  # American football
      keywords: [nfl, quarterback, touchdown, touchdowns, super bowl, college football, wide receiver, linebacker, heisman]
    baseball:
      description: Professional and college baseball
      iptc: "20000849"  # baseball
      keywords: [baseball, mlb, yankees, dodgers, red sox, home run, shortstop, outfielder, bullpen]
    basketball:
      description: Professional and college basketball
      iptc: "20000851"  # basketball
      keywords: [basketball, nba, wnba, lakers, celtics, knicks, march madness, point guard, lebron]
    chess:
      description: Chess players, games and tournaments
      iptc: "20001154"  # chess
      keywords: [chess, grandmaster, magnus carlsen, checkmate]
    combat:
      description: Boxing, martial arts and wrestling
      iptc: "20001157"  # martial arts
      keywords: [ufc, boxing, mma, welterweight, middleweight, heavyweight title, wwe, wrestling]
      not: [boxing day]
    cricket:
      description: Test, one-day and Twenty20 cricket
      iptc: "20000888"  # cricket
      keywords: [cricket, wicket, wickets, batsman, t20, ipl, test match, odi]
    cycling:
      description: Bicycle racing and riding
      iptc: "20000892"  # cycling
      keywords: [cycling, cyclist, cyclists, tour de france, giro d'italia, vuelta, road bike, mountain bike]
    golf:
      description: Golfers and their tournaments
      iptc: "20000940"  # golf
      keywords: [golf, golfer, pga, lpga, ryder cup, birdie, birdies, mcilroy]
    hockey:
      description: Ice hockey
      iptc: "20000965"  # ice hockey
      keywords: [hockey, nhl, stanley cup, goaltender, defenseman, maple leafs]
    horse-racing:
      description: Racehorses, jockeys and their races
      iptc: "20000960"  # horse racing
      keywords: [horse racing, racehorse, jockey, kentucky derby, preakness, belmont stakes, grand national, thoroughbred]
    motorsport:
      description: Car and motorcycle racing
      iptc: "20000991"  # motor car racing
      keywords: [formula 1, formula one, f1, grand prix, nascar, indycar, motogp, verstappen]
    olympic:
      description: The Olympics, athletics, swimming and winter sports
      iptc: "20001177"  # Olympic Games
      keywords: [olympics, olympic, paralympics, paralympic, gold medal, figure skating, gymnastics, track and field]
    rugby:
      description: Rugby union and rugby league
      iptc: "20001176"  # rugby
      keywords: [rugby, six nations, all blacks, springboks, wallabies, nrl, fly-half]
    soccer:
      description: Association football
      iptc: "20001065"  # football
      keywords: [soccer, premier league, champions league, fifa, uefa, la liga, bundesliga, midfielder, real madrid, manchester united]
    tennis:
      description: Tennis players and their tournaments
      iptc: "20001085"  # tennis
      keywords: [tennis, wimbledon, atp, wta, roland garros, french open, australian open, djokovic, alcaraz]
technology:
  description: Computing, devices and the internet
  iptc: "20000756"  # technology and engineering
  keywords: [silicon valley, big tech, gadgets]
  wikipedia: Technology
  children:
    ai:
      description: Artificial intelligence and machine learning
      iptc: "20001298"  # artificial intelligence
      keywords: [artificial intelligence, chatgpt, openai, chatbot, chatbots, machine learning, generative ai, language model, language models, llm, llms, deepmind, anthropic]
    hardware:
      description: Computers, chips and gadgets
      iptc: "20000226"  # computer and telecommunications hardware
      keywords: [laptop, laptops, gpu, cpu, ssd, motherboard, headphones, earbuds, macbook, raspberry pi, graphics card]
    infrastructure:
      description: Cloud, servers, networks and databases
      iptc: "20000763"  # information technology and computer science
      keywords: [kubernetes, docker, aws, devops, serverless, data center, postgres, postgresql, mysql, dns, nginx, terraform, self-hosted, distributed systems]
    internet:
      description: Web services and social media
      iptc: "20001182"  # social media
      keywords: [social network, search engine, broadband, net neutrality, content moderation, domain names, mastodon, bluesky]
    mobile:
      description: Phones, tablets and their apps
      iptc: "20000234"  # wireless technology
      keywords: [iphone, ipad, android, smartphone, smartphones, ios, 5g, samsung galaxy, google pixel]
    programming:
      description: Languages, libraries and developers' tools
      iptc: "20000763"  # information technology and computer science
      keywords: [programming, programming language, programmers, javascript, typescript, css, golang, haskell, kotlin, php, compiler, debugging, refactoring, unit tests, git, github, api, sdk, xcode]
    security:
      description: Computer security and privacy
      iptc: "20000086"  # cyber crime
      keywords: [ransomware, malware, hackers, cybersecurity, cyberattack, data breach, phishing, zero-day, spyware, botnet, cve]
    software:
      description: Apps and operating systems
      iptc: "20000231"  # software and applications
      keywords: [linux, open source, windows 11, macos, operating system, ubuntu, debian, freebsd, firefox, kde]
misc:
  description: Crime, accidents, oddities, and whatever fits nowhere else
  iptc: "08000000"  # human interest
  children:
    crime:
      description: Crimes, police and criminal trials
      iptc: "20000082"  # crime
      keywords: [murder, homicide, robbery, stabbing, burglary, manslaughter, kidnapping, gunman, serial killer, police arrest]
    disasters:
      description: Disasters and accidents
      iptc: "03000000"  # disaster, accident and emergency incident
      keywords: [earthquake, tsunami, tornado, wildfire, landslide, plane crash, flash floods, derailment, typhoon, hurricane]
    oddities:
      description: Strange and surprising stories
      iptc: "08000000"  # human interest
      keywords: [guinness world record, bizarre, bigfoot, loch ness, lottery winner, ufo sighting, prank]
    weather:
      description: Forecasts, storms and temperatures
      iptc: "17000000"  # weather
      keywords: [weather forecast, weather warning, met office, heat wave, heatwave, snowfall, blizzard, thunderstorms, meteorologists, cold snap]
