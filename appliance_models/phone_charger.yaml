description: 7 W phone charger, with one pulse a cycle; the phone starts to charge a second later
rated_voltage: 230
circuits:
  converter: {kind: rectifier, watts: 2.5, half_wave: true, conduction: 31, lead: 9, hold_up: 0.28, flutter: 0.07}
  charging: {kind: rectifier, watts: 4.8, half_wave: true, conduction: 31, lead: 9, hold_up: 0, flutter: 0.07, sway: 0.03}
stages:
  - circuits: [converter]
  - {circuits: [converter, charging], after: 1.2}
variation: {watts: 0.05}
use:
  - {between: ["21:30", "23:30"], times: 1, lasts: 7200}
  - {between: ["08:00", "19:00"], times: 0.6, lasts: 2700}
