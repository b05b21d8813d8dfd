timezone: Europe/Vienna
currency: EUR

attributes:
  os: string
  country: string
  interest: string
  age: integer
  app_version: version

apps:
  - { id: daily_news }

slots:
  - { id: home_feed, app: daily_news, max_ads: 3, floor_cpm: "0.50" }
  - { id: article_banner, app: daily_news, sizes: ["300x250"], floor_cpm: "0.25" }

audiences:
  - { id: subscribers, source: subscribers.txt }
  - { id: buyers, source: buyers.txt }

rules:
  - { id: no_bids_for_children, targeting: age < 16, block: { dsps: all } }

filters:
  - { id: family, words: [free money], advertisers: [casino.example] }

page_rules:
  - { id: one_each, unique: [advertiser] }

feedback: true

advertisers:
  - id: acme
    caps: [{ impressions: 10, within: 24h }]

campaigns:
  - id: winter_sale
    advertiser: acme
    category: shoes
    exclusive: true
    slots: [home_feed, article_banner]
    price: { cpm: "4.20" }
    targeting: os in [ios, android] and age >= 18
    caps: [{ impressions: 3, per: day }]
    creatives:
      - { id: hero, weight: 3, title: Winter sale, description: Coats and boots until Sunday, landing_url: "https://acme.example.com/sale" }
      - { id: boots, title: Boots at half price, landing_url: "https://acme.example.com/boots" }

  - id: spring_sale
    advertiser: acme
    draft: true
    slots: [article_banner]
    price: { cpm: "5" }
    creatives:
      - id: tag
        size: 300x250
        html: <a href="${CLICK_URL}https://acme.example.com/spring?n=${CACHEBUSTER}" style="display:grid;place-items:center;height:250px;background:#cfe8c3;font:24px sans-serif">Spring sale</a>
        landing_url: https://acme.example.com/

  - id: trail_runners
    advertiser: summit
    category: shoes
    slots: [home_feed]
    price: { cpc: "0.30" }
    budget: { daily: "20" }
    targeting: interest = running
    creatives:
      - { id: trail, title: Made for mud, landing_url: "https://summit.example.com/trail" }

  - id: lunch_offer
    advertiser: bistro
    tier: sponsorship
    slots: [home_feed]
    price: { cpm: "9" }
    targeting: country = at and app_version >= 9.2
    dayparts: [{ days: mon-fri, from: "11:00", to: "14:00" }]
    caps: [{ min_gap: 30m }]
    creatives:
      - { id: menu, title: Lunch is ready, landing_url: "https://bistro.example.com/" }

  - id: city_breaks
    advertiser: wander
    slots: [home_feed, article_banner]
    price: { cpm: "2.10" }
    goal: { daily: { impressions: 200000 } }
    targeting: interest in [travel, music] or country != us
    creatives:
      - { id: lisbon, title: Three days in Lisbon, landing_url: "https://wander.example.com/lisbon" }

  - id: newsletter
    advertiser: ourselves
    tier: house
    slots: [home_feed, article_banner]
    price: { cpm: 0 }
    targeting: audience not in [subscribers]
    creatives:
      - { id: signup, title: Get our newsletter, landing_url: "https://www.example.com/newsletter" }

# `adshard mock-dsp` plays these.
dsps:
  - { id: alpha, endpoint: "http://127.0.0.1:8090/?price=1-5&latency=5ms-40ms", slots: [article_banner] }
  - { id: beta, endpoint: "http://127.0.0.1:8090/?price=2-4&bid_rate=0.6", slots: [article_banner], auction: second_price }
  - { id: gamma, endpoint: "http://127.0.0.1:8090/?price=3&latency=20ms-120ms", slots: [article_banner], timeout_ms: 100 }
