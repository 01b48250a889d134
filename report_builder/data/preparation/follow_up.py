"""Which units have a complete outcome window."""

import numpy as np

from ...arrays import Floats, Mask
from ...config.prepare_options import PrepareOptions
from ...errors import InputError, UsageError
from ...formatting import plural
from .events import EventTotals
from .times import DAY, Instants, format_instant, parse_instant, require_same_zones

MAX_GAP = 7 * DAY  # a longer one at either end of the events suggests a typo or a partial export
MIN_MISSING_EVENTS = 30  # expected in a gap without events, before it counts as missing data


def find_closed_windows(
    starts: Instants, totals: EventTotals, options: PrepareOptions, warnings: list[str]
) -> tuple[Mask, str]:
    """Return the units whose window has closed, and the instant by which it had to."""
    last_times = totals.columns["last"][~np.isnan(totals.columns["last"])]
    last_time, ends = float(last_times.max()), starts.values + round((options.window or 0) * DAY)
    last_text = format_instant(last_time, starts.has_zone)
    if options.as_of:
        instant = parse_instant(options.as_of, "--as-of")
        require_same_zones({"--as-of": instant.has_zone, "--start": starts.has_zone})
        as_of = float(instant.values[0])
    else:
        as_of = last_time
        _check_default(last_times, ends, starts.has_zone)
    as_of_text, is_closed = format_instant(as_of, starts.has_zone), ends <= as_of
    if not is_closed.any():
        raise InputError(
            f"No unit's window has closed by --as-of {as_of_text}: the first closes at "
            f"{format_instant(float(ends.min()), starts.has_zone)}. Shorten --window, or wait."
        )
    if (gap := float(ends[is_closed].max()) - last_time) > DAY:
        # Each id's last event is a lower bound on the events that precede the gap.
        recent_count = np.count_nonzero(last_times > last_time - gap + DAY)
        if recent_count >= MIN_MISSING_EVENTS:
            warnings.append(
                f"The last event is at {last_text}, but --as-of keeps windows that are open for "
                f"{plural(gap // DAY, 'day')} more. If the events were exported earlier, those "
                "units' sums are too low: pass the time of the export as --as-of."
            )
    first_time = float(np.nanmin(totals.columns["first"]))
    if (gap := first_time - float(starts.values.min()) + (options.pre_window or 0) * DAY) > MAX_GAP:
        warnings.append(
            f"The first event is at {format_instant(first_time, starts.has_zone)}, "
            f"{plural(gap // DAY, 'day')} after the first window opens. If earlier events were "
            "not exported, the early units' sums are too low: export them too."
        )
    return is_closed, as_of_text


def _check_default(last_times: Floats, ends: Floats, has_zone: bool) -> None:
    """Raise unless the last event can stand for the time up to which the events are complete."""
    last_time = float(last_times.max())
    last_text = format_instant(last_time, has_zone)
    remedy = "Pass --as-of, the time up to which the events are complete"
    if (open_count := np.count_nonzero(ends > last_time)) > len(ends) / 2:
        raise UsageError(
            f"The last event is at {last_text}, when {open_count:,} of the {len(ends):,} units' "
            f"windows were still open, so they would be left out. {remedy}. The last window "
            f"closes at {format_instant(float(ends.max()) + 999, has_zone)}."
        )
    typical_time = float(np.quantile(last_times, 0.99, method="lower"))
    if last_time - typical_time > MAX_GAP and ends.max() > typical_time:
        raise UsageError(
            f"The last event is at {last_text}, but almost all ids have their last by "
            f"{format_instant(typical_time, has_zone)}, so it may be misdated. {remedy}."
        )
