description: 1.6 kW inverter heat pump, which climbs for 40 s and then modulates; settable
rated_voltage: 230
circuits:
  fan_and_pump: {kind: rectifier, watts: 90, conduction: 70, lead: 8, hold_up: 0.01, flutter: 0.005}
  compressor:
    kind: traced_rectifier
    watts: 1510
    lag: 4
    harmonics: {3: {share: 0.17, phase: 170}, 5: {share: 0.07, phase: 10}, 7: {share: 0.03, phase: -160}}
    hold_up: 0
    course: {0: 120, 4: 480, 15: 540, 40: 1510}  # it waits at a low speed for its oil
    ramp: 45
    flutter: 0.004
    restless: 0.006
    sway: 0.1
stages:
  - circuits: [fan_and_pump]
  - {circuits: [fan_and_pump, compressor], after: 6}
thermostat: {runs: 3000, rests: 1800, spread: 0.25}
variation: {watts: 0.1}
always_on: true
