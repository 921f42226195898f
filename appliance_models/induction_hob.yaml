description: 1.2 kW induction hob, whose coil takes twice that in every other cycle; settable
rated_voltage: 230
circuits:
  controls: {kind: rectifier, watts: 8, flutter: 0.005}
  filter: {kind: traced, watts: 2, lag: -89}
  coil:
    kind: traced
    watts: 1190
    lag: -4
    harmonics: {3: {share: 0.012, phase: 150}, 5: {share: 0.009, phase: -85}, 7: {share: 0.01, phase: 105}}
    half_cycles: [1, 0.04, 0, 0.93]
    course: {0: 400, 0.6: 1190}
    ramp: 1
    flutter: 0.002
    sway: 0.01
stages:
  - circuits: [controls, filter]
  - {circuits: [controls, filter, coil], after: 1.5}  # once it has found the pan
variation: {watts: 0.025}
use:
  - {between: ["11:30", "13:00"], times: 0.5, lasts: 900}
  - {between: ["17:30", "20:00"], times: 1.3, lasts: 1300}
