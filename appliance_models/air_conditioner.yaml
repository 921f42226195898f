description: 1.1 kW air conditioner, whose fixed-speed compressor takes 4 times that to start
rated_voltage: 230
circuits:
  fan: {kind: motor, watts: 70, lag: -3, overshoot: 1.4, settles: 2}
  run_winding:
    kind: motor
    watts: 1025
    lag: -9.2
    harmonics: {3: {share: 0.006, phase: -15}, 5: {share: 0.038, phase: -124}, 7: {share: 0.007, phase: 100}}
    flutter: 0.002
    sway: 0.008
  locked_rotor: {kind: motor, watts: 5, lag: 40, overshoot: 700, settles: 0.25}
stages:
  - circuits: [fan]
  - {circuits: [fan, run_winding, locked_rotor], after: 4}
thermostat: {runs: 720, rests: 600, spread: 0.2}
variation: {watts: 0.03}
use:
  - {between: ["12:00", "19:00"], times: 1, lasts: 14000}
