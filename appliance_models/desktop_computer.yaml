description: Desktop computer that draws about 120 W, more as it boots, and never settles
rated_voltage: 230
circuits:
  power_supply:
    kind: traced_rectifier
    watts: 120
    lag: -14
    harmonics: {3: {share: 0.19, phase: 165}, 5: {share: 0.08, phase: -20}, 7: {share: 0.05, phase: 130}}
    hold_up: 0.02
    course: {0: 70, 0.4: 175, 3: 150, 8: 165, 15: 120}
    flutter: 0.015
    restless: 0.1
    sway: 0.15
stages:
  - circuits: [power_supply]
variation: {watts: 0.06}
use:
  - {between: ["08:00", "10:00"], times: 0.5, lasts: 18000}
  - {between: ["18:00", "21:30"], times: 0.7, lasts: 7200}
