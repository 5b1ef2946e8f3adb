"""What the simulated device measures is what the gateway reports, through pyserial, smbus2 or pyusb."""

import asyncio
from functools import partial

import pytest

from conformance.rig import play
from conformance.table import each_driver
from tickgate.readings.fields import MAX_MAGNITUDE

WITHIN = 0.011


def samples(facts, name, field, seen):
    if name in facts.samples:
        return facts.samples[name]
    if isinstance(seen, bool):
        return [not seen, seen]
    if field.kind == "state":
        assert not isinstance(seen, str), f"give samples.{name}, or say in derived.{name} why it cannot be scripted"
        return [0, 20, 120]
    low = field.min if field.min > -MAX_MAGNITUDE else -1000
    high = field.max if field.max < MAX_MAGNITUDE else 1_000_000
    across = [low + (high - low) * part for part in (0.013, 0.37, 0.81)]
    ends = [low] if field.kind == "angle" else [low, high]  # An angle's ends are one direction.
    if not field.unit and high > 10:
        across = [round(value) for value in across]  # A count.
    if facts.brief and field.optional:
        return across[1:2]
    return [*ends, *across, *([-1] if low < -1 else [])]


async def sweep(facts, rig, swept, faults, is_last):
    """The last variant must show the fields that no other did, once they are scripted."""
    rig.hold_still()
    assert await rig.reading(), rig.failures
    boot_noise = rig.counts.bad_frames
    for _ in range(12):
        assert await rig.reading(), rig.failures
    seen = {name: value for values in rig.readings for name, value in values.items()}
    assert seen.keys() <= facts.source.fields.keys() or facts.source.driver.open_ended
    assert rig.counts.bad_frames == boot_noise
    for name in [name for name in facts.source.fields if name not in swept and (name in seen or is_last)]:
        swept.add(name)
        if facts.derived_among([name]):
            continue
        within = facts.within.get(name, facts.within.get("*", WITHIN))
        for value in samples(facts, name, facts.source.fields[name], seen.get(name)):
            rig.script[name] = value
            rig.device.on_script()
            await rig.reading(name, patience_s=70)  # It may have been measured before the change.
            got = (await rig.reading(name, patience_s=70) or {}).get(name)
            if got != (value if isinstance(value, bool | str) else pytest.approx(value, abs=within, rel=1e-6)):
                faults.append(f"{name}: {value} came back as {got}")
        del rig.script[name]


@each_driver()
def test_every_field_comes_back_across_its_range(facts):
    swept, faults, declared = set(), [], set()
    for changes in facts.variants:
        variant = facts.but(**changes)
        declared |= variant.source.fields.keys()
        play(variant, partial(sweep, variant, swept=swept, faults=faults, is_last=changes is facts.variants[-1]))
    assert not faults, "\n".join(faults)
    assert declared - swept - facts.derived_among(declared) == set()


@each_driver()
def test_an_unplugged_device_is_reported_gives_nothing_and_is_read_again_on_its_return(facts):
    async def script(rig):
        assert await rig.reading()
        for away_s in (45, 100):
            rig.device.unplug()
            await asyncio.sleep(3)  # For what was on its way.
            readings, failures = len(rig.readings), len(rig.failures)
            await asyncio.sleep(away_s)
            assert len(rig.readings) == readings
            assert len(rig.failures) > failures
            rig.plug_in()
            assert await rig.reading(), rig.failures[-1]

    play(facts, script)


@each_driver()
def test_a_device_that_is_absent_at_the_start_is_read_when_it_comes(facts):
    async def script(rig):
        rig.device.unplug()
        assert not await rig.reading(patience_s=20)
        assert rig.failures
        rig.plug_in()
        assert await rig.reading(), rig.failures[-1]

    play(facts, script)
