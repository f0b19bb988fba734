"""Writes the settings, the saved game and the mod with which Flare starts on one map of its campaign."""

import re
from pathlib import Path

from agora_ray.games.flare.build import MODS

NAME, MAP = "agora", "maps/agora.txt"
SWING, FIREBALL, QUAKE = 1, 901, 902  # Powers. The last two are the campaign's first rank, without their skill tree.
# By our name, the campaign's file.
ENEMIES = {
    "spearman": "lvl2_goblin_spearman",
    "skeleton": "lvl2_skeleton",
    "archer": "lvl2_skeleton_archer",
    "iceclaw": "lvl3_zombie_iceclaw",
    "fire mage": "lvl3_skeleton_fire_mage",
    "Krolan": "lvl2_krolan",
}
_SETTINGS = """move_type_dimissed=1
resolution_w=640
resolution_h=480
vsync=0
hwsurface=0
entity_markers=0
parallax_layers=0
"""
_POWERS = f"""APPEND
[power]
id={FIREBALL}
INCLUDE powers/base/magician/fireball.txt
requires_mp=2
modifier_damage=multiply,105,0
[power]
id={QUAKE}
INCLUDE powers/base/warrior/quake.txt
requires_mp=4
modifier_damage=multiply,90,0
post_effect=knockback,5,100ms
"""
# An adept of level 3, in the clothes and with the weapons that the campaign starts with.
_HERO = f"""name=Hero
option=male,head_short,images/portraits/male01.png
class=Adept,
xp=768
build=6,6,2,2
equipped=4,5,6,7,8,10
equipped_quantity=1,1,1,1,1,1
spawn={MAP},1,1
engine_version=1.14
"""


def enemy_file(name: str) -> str:
    return f"enemies/{NAME}_{ENEMIES[name]}.txt"


def write_home(home: Path, campaign_map: str) -> None:
    """The map keeps its tiles, and loses its events and people. Enemies drop only gold, and give no experience."""
    sections = re.split(r"(?m)^(?=\[)", (MODS / "empyrean_campaign" / "maps" / f"{campaign_map}.txt").read_text())
    tiles = "".join(each for each in sections if each.startswith(("[header]", "[layer]")))
    mod = {
        "settings.txt": "game=flare-game\nversion=1.14\n",
        "engine/misc.txt": "APPEND\nfogofwar=0\n",
        "powers/powers.txt": _POWERS,
        MAP: tiles + "".join(f"\n[enemy]\nlocation=0,0,30,30\ncategory={file}\n" for file in ENEMIES.values()),
    }
    for name, file in ENEMIES.items():
        text = (MODS / "empyrean_campaign" / "enemies" / f"{file}.txt").read_text()
        kept = re.sub(r"(?m)^(loot|quest_loot|loot_count|xp|categories|rarity)=.*$", "", text)
        mod[enemy_file(name)] = f"{kept}\ncategories={file}\nrarity=common\nloot=currency,50,10,20\n"
    files = {f"data/flare/mods/{NAME}/{name}": text for name, text in mod.items()}
    files |= {"config/flare/settings.txt": _SETTINGS, "data/flare/saves/empyrean/1/avatar.txt": _HERO}
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
