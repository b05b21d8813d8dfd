slots: [{ id: box, sizes: [300x250], floor_cpm: 0.5 }]
dsps:
  - id: a
    endpoint: https://dsp.example/rtb
    slots: [{ slot: box, placement: "77" }]
    mapping:
      request:
        - { to: "imp[].floor_cents", from: "imp[].bidfloor", multiply: 100, as: integer }
        - { to: "imp[].position", template: "pos-{imp[].tagid}" }
        - { to: device.platform, from: device.os, enum: { android: 1, ios: 2 }, as: integer }
        - { to: device.is_apple, const: 1, as: integer, when: device.os = ios }
        - { to: api_version, const: "3.1", as: string }
        - { remove: "imp[].bidfloor" }
      response:
        - { to: "seatbid[0].bid[].price", from: "ads[].cents", multiply: 0.01 }
        - { to: "seatbid[0].bid[].adm", from: "ads[].html" }
        - { to: "seatbid[0].bid[].crid", from: "ads[].creative.id" }
