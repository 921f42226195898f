description: 4 kW of solar panels, whose power is negative and follows the sun and the clouds
rated_voltage: 230
circuits:
  # The output filter stays on the mains all night, and its current does not shrink with the light.
  filter:
    kind: traced
    watts: 2
    lag: -88
    harmonics: {5: {share: 0.2, phase: -90}, 7: {share: 0.25, phase: 90}}
  bridge:
    kind: solar
    watts: -4002
    harmonics: {3: {share: 0.012, phase: 160}, 5: {share: 0.015, phase: 20}, 7: {share: 0.01, phase: -150}}
    flutter: 0.001
    restless: 0.002  # the search for the panels' best voltage
stages:
  - circuits: [filter, bridge]
always_on: true
