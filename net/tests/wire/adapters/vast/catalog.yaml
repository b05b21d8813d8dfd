slots: [{ id: roll, video: true }]
dsps:
  - id: a
    protocol: vast
    endpoint: https://tag.example/vast?zone=${PLACEMENT}&ua=${UA}&cb=${AUCTION_ID}
    estimate_cpm: 8
    slots: [{ slot: roll, placement: z 1 }]
