"""What a device sent in place of a value: whether it is a complaint, and how to put it to its owner."""

import math
import re

from tickgate.devices.sources.freshness import QUOTED_BYTES, Run
from tickgate.readings.fields import MAX_MAGNITUDE, Field

_COMPLAINT = re.compile(
    rb"(?i)\berr|error|fail|fatal|fault\b|panic|exception|invalid|unable|time[d ]*out|missing|disconnected"
    rb"|\bno\b|not\b|n't\b|\bnan\b"
)
_REASSURANCE = re.compile(rb"(?i)\b(no|0|without) (error|fault|failure)s?\b|\bdo not\b|\bdon't\b")
_NO_NUMBER = re.compile(rb"(?i)nan|inf|ovf|null|n/a")
TEXT = re.compile(rb"[^\0-\x08\x0e-\x1a]+")
WIRING = "Check the sensor and its wiring."


def complains(frame: bytes) -> bool:
    return bool(_COMPLAINT.search(_REASSURANCE.sub(b"", frame)))


def is_blank(refused: Run) -> bool:
    """An empty cell is how a table leaves a slow field out."""
    frame = refused.frame
    is_text = len(frame) <= QUOTED_BYTES and frame.isascii() and TEXT.fullmatch(frame)
    return refused.value is None and bool(is_text) and not _NO_NUMBER.search(frame)


def explain_refusal(field: Field, refused: Run) -> tuple[str, str]:
    value = refused.value
    if value is None:
        reason, _, fix = refused.reason.partition(". ")
        return reason + (f" in {quote_frame(refused.frame)}" if TEXT.fullmatch(refused.frame) else ""), fix or WIRING
    shown = f"{value:.12g}" if isinstance(value, float) else f'"{value}"' if isinstance(value, str) else str(value)[:40]
    if isinstance(value, bool) or not isinstance(value, int | float) or field.min <= value <= field.max:
        reason, _, fix = refused.reason.partition(". ")
        return f"{shown} was refused, as {reason}", f"{WIRING} {fix}." if fix else WIRING
    if isinstance(value, float) and not math.isfinite(value):
        return f"the device gave {shown}", WIRING
    low, high = field.min > -MAX_MAGNITUDE, field.max < MAX_MAGNITUDE
    limits = f"{field.min:g} to {field.max:g}"
    if low != high:
        limits = f"from {field.min:g}" if low else f"up to {field.max:g}"
    return f"{shown} is outside its valid range ({limits})", "Check the sensor, or change `min` or `max`."


def explain_fruitless(fruitless: Run) -> str:
    fix = fruitless.reason  # The driver's advice, which cannot help if the device is telling of a fault.
    if not fix or complains(fruitless.frame):
        fix = f"Check the device, and that the driver suits it. {fix}".rstrip()
    return f"gives no reading, and last sent {quote_frame(fruitless.frame)}. {fix}"


def quote_frame(frame: bytes) -> str:
    if not TEXT.fullmatch(frame):
        return f"the bytes {frame[:16].hex(' ')}{' …' * (len(frame) > 16)}"
    text = frame[:QUOTED_BYTES].decode(errors="replace").strip()
    return '"' + "".join(char if char.isprintable() else " " for char in text) + "…" * (len(frame) > QUOTED_BYTES) + '"'


def spell_interval(usual_s: float) -> str:
    if usual_s < 1:
        return ""
    size, unit = (1, "s") if usual_s < 120 else (60, "min") if usual_s < 7200 else (3600, "h")
    return f" (the usual interval is {usual_s / size:.0f} {unit})"
