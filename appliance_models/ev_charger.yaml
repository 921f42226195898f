description: 7.2 kW car charger, whose contactor closes and whose power then climbs for 8 s; settable
rated_voltage: 230
circuits:
  controls: {kind: rectifier, watts: 13, hold_up: 0.1}
  filter: {kind: traced, watts: 2, lag: -89}
  charger:
    kind: traced_rectifier
    watts: 7185
    lag: -0.8
    harmonics: {3: {share: 0.018, phase: 165}, 5: {share: 0.011, phase: 15}, 7: {share: 0.012, phase: -175}}
    hold_up: 0
    course: {0: 150, 1: 400, 8: 7185}
    ramp: 5
    flutter: 0.0015
    sway: 0.003
stages:
  - circuits: [controls, filter]
  - {circuits: [controls, filter, charger], after: 2.5}
use:
  - {between: ["17:30", "01:00"], times: 0.5, lasts: 9000}
