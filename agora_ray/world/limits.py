"""The range of every number in a spec, so that the state's fields can hold what follows from it."""

_MOST = 30_000  # Ticks and health are kept in 16 bits.
SPEC_RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("ticks", "cooldown", "duration", "health", "life"), (1, _MOST)),
    **dict.fromkeys(("period", "windup", "respawn", "mend", "delay", "amount"), (0, _MOST)),
    **dict.fromkeys(("speed", "dash", "leash", "reach", "radius"), (0, 64)),
    **dict.fromkeys(("half", "rounding"), (0, 0.5)),
    **dict.fromkeys(("anchor", "projection", "turn", "ahead", "camera", "bounds", "exit"), (-512, 512)),
    **dict.fromkeys(("directions", "facing"), (0, 64)),
    "size": (1, 512),
    "frames": (0, 1024),
    "facings": (1, 64),
    "team": (0, 100),
    "map_size": (3, 256),
    "tick_rate": (1, 240),
    "step_ticks": (1, 2),
}
