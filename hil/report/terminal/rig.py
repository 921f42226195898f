"""What `hil rig check` found."""

from rich.console import Console

from hil.report.tables import counted
from hil.report.terminal.layout import show_table
from hil.rig.check import RigCheck, SwitchCheck
from hil.rig.output.check import OutputCheck
from hil.rig.probes import Measurement
from hil.text import plain

_WATCHDOG = {True: ", with a watchdog", False: ", no watchdog", None: ""}
_REACHABLE = {True: "yes", False: "NO", None: "-"}


def show_rig(console: Console, check: RigCheck | OutputCheck) -> None:
    device = "DRY RUN of " * check.dry_run + plain(check.device)
    if isinstance(check, OutputCheck):
        _show_output(console, check, device)
    else:
        _show_inputs_and_switches(console, check, device)
    dry = " in a DRY RUN, which checks no device" * check.dry_run
    for warning in check.warnings:
        console.print(f"warning: {plain(warning)}", style="yellow", soft_wrap=True)
    if check.problems:
        console.print(f"NOT READY{dry}: {counted(len(check.problems), 'problem')}", style="bold red")
    else:
        console.print(f"READY{dry}", style="bold green")


def _show_output(console: Console, check: OutputCheck, device: str) -> None:
    console.print(f"{device} plays out of {', '.join(check.outputs)}{_WATCHDOG[check.watchdog]}")
    rows = (
        (
            each.signal,
            f"{each.output} to {each.input}",
            f"{each.gain:z.4f}",
            "" if each.delay is None else f"{each.delay * 1e6:z.0f} us",
            f"{each.noise * 1000:.2f} mV",
            f"{each.offset * 1000:z.2f} mV",
        )
        for each in check.loops
    )
    show_table(console, ("Signal", "Loop", ">Gain", ">Delay", ">Noise", ">Offset"), rows)
    console.line()


def _show_inputs_and_switches(console: Console, check: RigCheck, device: str) -> None:
    several = len(check.phases) > 1
    skew = f"{check.skew * 1e6:.3g} us of skew corrected" if check.skew else "no skew"
    console.print(f"{device} at {check.rate:.10g} Hz, {skew}{_WATCHDOG[check.watchdog]}")
    if several:
        headings = ("Line", ">Voltage", ">Frequency", ">Lag", ">Current", ">Power", ">Reactive", ">Noise")
        show_table(console, headings, [(line, *_readings(seen)) for line, seen in check.phases.items()])
    else:
        seen = check.measurement
        volts, hertz, _, amperes, watts, *_ = _readings(seen)
        rows = [
            ("Voltage", volts, f"{seen.noise_volts:.2f} V"),
            ("Frequency", hertz, ""),
            ("Current", amperes, f"{seen.noise_amps:.3f} A"),
            ("Power", watts, ""),
        ]
        show_table(console, ("Input", ">Reading", ">Noise"), rows)
    drew = ">Drew" if any(each.watts is not None for each in check.switches) else ""
    switches = (
        (plain(each.appliance), each.kind, _REACHABLE[each.reachable], _drawn(each, several))
        for each in check.switches
    )
    show_table(console, ("Appliance", "Switch", "Answers", drew), switches)
    console.line()
    if (proof := check.proof) and proof.proved:
        went = f"went off {proof.stayed_on:.1f} s after the kill; {proof.promised:.1f} s is promised"
        console.print(f"PROVED: {plain(proof.appliance)} ({proof.watts:.0f} W) {went}", soft_wrap=True)
    elif proof:
        console.print(f"NOT PROVED: that {plain(proof.appliance)} goes off after a kill", style="yellow")


def _readings(seen: Measurement) -> tuple[str, ...]:
    return (
        f"{seen.volts:.1f} V",
        f"{seen.hertz:.2f} Hz" if seen.hertz else "none",
        "" if seen.angle is None else f"{seen.angle:.1f}°",
        f"{seen.amperes:.3f} A",
        f"{seen.watts:z.1f} W",
        f"{seen.vars:z.0f} var",
        f"{seen.noise_volts:.2f} V {seen.noise_amps:.3f} A",
    )


def _drawn(switch: SwitchCheck, several: bool) -> str:
    where = f" on {', '.join(switch.phases)}" if several and switch.phases else ""
    return "" if switch.watts is None else f"{switch.watts:z.1f} W{where}"
