"""The poses of a body's frames."""

from dataclasses import dataclass, replace

Aim = tuple[float, float]  # Degrees: yaw to the right, and pitch from upright (0) through level (90) to hanging (180).
HURT = 6


@dataclass(frozen=True)
class Pose:
    lunge: float = 0.0
    hop: float = 0.0
    stretch: float = 1.0
    lean: float = 0.0
    twist: float = 0.0
    sway: float = 0.0
    stride: float = 0.0  # 1 with the right foot ahead, -1 with the left.
    knee: float = 0.0  # 1 with the right foot lifted, -1 with the left.
    right: Aim = (62, 122)
    left: Aim = (-50, 125)
    tool: Aim = (95, 24)  # What the right hand holds.
    wag: float = -1.0  # Where a tail or wings are, from -1 to 1.
    power: float = 0.0  # How far a spell is charged, a bow drawn or a mouth open.
    spent: bool = False  # The missile has left the hand.
    dead: bool = False


_BASICS = (
    Pose(),
    Pose(stretch=0.95, right=(66, 130), left=(-55, 132), tool=(95, 31), wag=1),
    Pose(stride=1, lean=7, twist=12, stretch=0.96, right=(85, 135), left=(-20, 110), tool=(110, 20)),
    Pose(knee=-1, hop=2.5, lean=4, sway=4, wag=1),
    Pose(stride=-1, lean=7, twist=-12, stretch=0.96, right=(25, 110), left=(-95, 135), tool=(70, 32)),
    Pose(knee=1, hop=2.5, lean=4, sway=-4, wag=1),
    Pose(lunge=-1, lean=-16, stretch=0.92, knee=1, right=(70, 80), left=(-70, 70), tool=(70, 15), power=0.4),
)
_RAISE = Pose(lunge=-1, lean=-8, twist=28, right=(70, 50), left=(-30, 90), tool=(20, -42), power=1)
_STRIKE = Pose(2, 0, 0.94, 14, -22, stride=1, right=(5, 112), left=(-110, 120), tool=(-12, 88), power=0.6, spent=True)
_RECOVER = Pose(1, 0, 0.97, 8, -30, stride=0.6, right=(-15, 130), left=(-90, 130), tool=(-50, 100), spent=True)
_CROUCH = Pose(stretch=0.82, lean=12, right=(15, 115), left=(-15, 115), tool=(0, 30), power=0.7)
_EXULT = Pose(hop=3, lean=-6, right=(80, 62), left=(-80, 45), tool=(80, 14), power=1.4, knee=1)
_SLAM = Pose(1, 0, 0.8, 18, stride=0.8, right=(20, 120), left=(-70, 110), tool=(-15, 88), power=1)
_DRAW = Pose(lunge=-1, lean=-6, twist=25, stride=-0.8, left=(-12, 88), right=(-60, 95), power=1)
_LOOSE = Pose(lunge=1, lean=6, twist=25, stride=-1, left=(-12, 84), right=(120, 75), spent=True)
_POINT = Pose(2, 0, 0.96, 12, -22, stride=1, right=(15, 100), left=(-110, 100), tool=(5, 52), power=1.3)

SWORD = (
    *_BASICS,
    _RAISE,
    _STRIKE,
    _RECOVER,
    Pose(stretch=0.85, twist=70, right=(70, 115), tool=(120, 75)),
    Pose(hop=4, twist=-110, knee=1, right=(70, 105), left=(-90, 90), tool=(20, 85)),
    Pose(-2, 0, 0.86, 14, 35, stride=-1, left=(-15, 90), right=(90, 130), tool=(0, 50)),
    Pose(1, 2, 1, 24, 35, stride=1.5, left=(-15, 75), right=(100, 120), tool=(-25, 55)),
)
BOW = (
    *_BASICS,
    _DRAW,
    _LOOSE,
    Pose(left=(-20, 105), stride=-0.4, spent=True),
    replace(_DRAW, stretch=0.85, lean=-14, power=1.4),
    replace(_LOOSE, hop=4, lean=-10, knee=1),
    replace(_EXULT, power=0),
    replace(_SLAM, power=0),
)
STAFF = (
    *_BASICS,
    replace(_RAISE, right=(60, 85), tool=(20, -22)),
    _POINT,
    replace(_POINT, lean=5, twist=-8, tool=(20, 38), power=0.2),
    _CROUCH,
    replace(_EXULT, right=(90, 90), left=(-90, 80), tool=(90, 32)),
    replace(_CROUCH, lean=-4, tool=(0, 5)),
    _EXULT,
)
BRUTE = (
    *_BASICS,
    _RAISE,
    _STRIKE,
    _RECOVER,
    replace(_EXULT, hop=5, tool=(0, -50)),
    _SLAM,
    _CROUCH,
    replace(_EXULT, hop=0, knee=0, lean=-14, right=(85, 95), left=(-85, 75)),
)
FALLEN = Pose(stride=0.4, right=(90, 115), left=(-90, 80), tool=(90, 10), dead=True)
