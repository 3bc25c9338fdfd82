"""Where a kernel was launched, as text for people."""

from cudaext.report.frames import format_frame, format_stack, own_frame
from cudaext.report.schema import Frame, Launches, LaunchSite
from cudaext.text import printable

#: How many sites are shown. The JSON has more.
MAX_SITES = 8
_VERBS = {
    "launch": "launched from",
    "backward": "launched by another thread during backward() from",
    "capture": "captured in a graph from",
    "replay": "in a graph replayed from",
}
_AGREEING = {
    "parameters": "kernel, shape and parameters",
    "shape": "kernel and shape",
    "name": "kernel",
}


def certain_site(launches: Launches) -> LaunchSite | None:
    sites = launches["sites"]
    return sites[0] if len(sites) == 1 and launches["evidence"] in _AGREEING else None


def _place(frames: list[Frame]) -> str:
    return format_frame(frames[own_frame(frames)]) if frames else "a stack that was not recorded"


def _site(site: LaunchSite, indent: str, named: bool) -> list[str]:
    name = f"{printable(site['kernel'][:100])} " if named and site["kernel"] else ""
    times = f" ({site['count']} times)" if named and site["count"] > 1 else ""
    lines = [f"{indent}{name}{_VERBS[site['kind']]} {_place(site['frames'])}{times}"]
    if site["source"]:
        lines.append(f"{indent}    {printable(site['source'])}")
    places = list(dict.fromkeys(map(_place, site["replays"])))[:MAX_SITES]
    return lines + [
        f"{indent}{'or' if n else 'and'} replayed from {it}" for n, it in enumerate(places)
    ]


def launch_lead(launches: Launches) -> list[str]:
    """Return the user's own line, or the lines among which the evidence does not choose."""
    sites, evidence = launches["sites"], launches["evidence"]
    if site := certain_site(launches):
        return _site(site, "  ", named=False)
    if not sites:
        return ["  Its launch was not recorded."] if evidence != "unfinished" else []
    if evidence == "unfinished":
        lines = ["  Launches since the last good synchronisation, newest first:"]
    elif evidence == "none":
        lines = ["  No recorded launch is known to be its own. These come nearest, newest first:"]
    else:
        lines = [f"  Several launches have its {_AGREEING[evidence]}. It is one of these:"]
    for site in sites[:MAX_SITES]:
        lines += _site(site, "    ", named=evidence not in _AGREEING)
    if hidden := len(sites[MAX_SITES:]) + launches["more"]:
        lines.append(f"    and {hidden} more")
    return lines


def launch_stacks(launches: Launches) -> list[str]:
    site = certain_site(launches)
    return ["  Launched from:", *format_stack(site["frames"])] if site else []


def render_launches(launches: Launches) -> str:
    """For a report with no fault."""
    lines = launch_lead(launches) + launch_stacks(launches)
    first = [] if launches["evidence"] == "unfinished" else ["The first kernel below:"]
    return "\n".join(first + lines)
