"""What `hil rig check` found."""

from rich.console import Console

from hil.report.tables import counted
from hil.report.terminal.layout import show_table
from hil.rig.check import RigCheck
from hil.text import plain

_WATCHDOG = {True: ", with a watchdog", False: ", no watchdog", None: ""}
_REACHABLE = {True: "yes", False: "NO", None: "-"}


def show_rig(console: Console, check: RigCheck) -> None:
    seen = check.measurement
    skew = f"{check.skew * 1e6:.3g} us of skew corrected" if check.skew else "no skew"
    console.print(f"{plain(check.device)} at {check.rate:.10g} Hz, {skew}{_WATCHDOG[check.watchdog]}")
    rows = [
        ("Voltage", f"{seen.volts:.1f} V", f"{seen.noise_volts:.2f} V"),
        ("Frequency", f"{seen.hertz:.2f} Hz" if seen.hertz else "none", ""),
        ("Current", f"{seen.amperes:.3f} A", f"{seen.noise_amps:.3f} A"),
        ("Power", f"{seen.watts:z.1f} W", ""),
    ]
    show_table(console, ("Input", ">Reading", ">Noise"), rows)
    drew = ">Drew" if any(each.watts is not None for each in check.switches) else ""
    switches = (
        (plain(each.appliance), each.kind, _REACHABLE[each.reachable], _drawn(each.watts))
        for each in check.switches
    )
    show_table(console, ("Appliance", "Switch", "Answers", drew), switches)
    console.line()
    for warning in check.warnings:
        console.print(f"warning: {plain(warning)}", style="yellow", soft_wrap=True)
    if check.problems:
        console.print(f"NOT READY: {counted(len(check.problems), 'problem')}", style="bold red")
    else:
        console.print("READY", style="bold green")


def _drawn(watts: float | None) -> str:
    return "" if watts is None else f"{watts:z.1f} W"
