description: 2.4 kW fan oven, whose element heats for ten minutes and then cycles
rated_voltage: 230
circuits:
  lamp: {kind: resistive, watts: 25, overshoot: 8, settles: 0.025}
  fan: {kind: motor, watts: 35, lag: 50, harmonics: {3: {share: 0.09, phase: 110}}, overshoot: 1.4, settles: 1.5}
  element: {kind: resistive, watts: 2340, overshoot: 1.03, settles: 20}
stages:
  - circuits: [lamp, fan]
  - circuits: [lamp, fan, element]
# A programme, since a `thermostat` would stop the fan and the lamp too.
programme:
  - steps: [{stage: 1, lasts: 3}, {stage: 2, lasts: 600}]
  - times: 40
    steps: [{stage: 1, lasts: 110}, {stage: 2, lasts: 55}]
  - steps: [{stage: 1, lasts: 60}]
variation: {watts: 0.005, timing: 0.12}
use:
  - {between: ["16:30", "19:30"], times: 0.6, lasts: 3000}
