exchange: { domain: ads.example, seller_id: pub1, site: { domain: news.example } }
slots:
  - { id: box, sizes: [300x250, 320x50], floor_cpm: 0.5 }
  - { id: feed, native: { image: 1200x627 }, max_ads: 2 }
  - { id: roll, video: { size: 640x360, max_duration: 30s } }
filters: [{ id: all, categories: [IAB7], attributes: [8] }]
dsps:
  - id: a
    endpoint: https://dsp.example/rtb
    slots: [box, feed, roll]
    deals: [{ id: d1, type: preferred, cpm: 4, slots: box }]
