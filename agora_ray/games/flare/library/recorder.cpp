// SPDX-License-Identifier: GPL-3.0-or-later
// This file includes Flare's headers, so it has Flare's licence, which is in COPYING. The rest of agora-ray only talks
// to it through pipes.
//
// It is preloaded into an unpatched Flare, and takes over when the main loop first reads the clock. Each line that it
// reads gets one line of JSON:
//
//   map                              the tile set and the layers
//   begin SEED                       forks, so that every episode starts from the same loaded game
//   hero X Y | enemy FILE X Y        adds one
//   step (DIRECTION POWER X Y)...    one tick, with each hero's way to run or -1, power or 0, and aim
//   draw HERO                        that hero's view, as BGRA rows after the line
//   end                              back to before `begin`
//
// Flare has one hero, in the global `pc`. Here each runs Flare's own code in turn as `pc`, and so does each enemy with
// its nearest hero there. All but the first are also listed as allies, so that enemies' blows reach them.

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <iomanip>
#include <map>
#include <sstream>

#include "Animation.h"
#include "Avatar.h"
#include "CombatText.h"
#include "EntityBehavior.h"
#include "EntityManager.h"
#include "GameSwitcher.h"
#include "Hazard.h"
#include "HazardManager.h"
#include "InputState.h"
#include "LootManager.h"
#include "MapRenderer.h"
#include "PowerManager.h"
#include "SDLSoftwareRenderDevice.h"
#include "SharedGameResources.h"
#include "SharedResources.h"

extern GameSwitcher *gswitch;

namespace {

const int LOADING_TICKS = 600;
const float AIM_TILES = 4;

struct Hero {
  Avatar *body;
  Camera camera;
  int gold;
};

std::vector<Hero> heroes;
std::vector<Entity *> enemies;
std::map<Entity *, bool> is_alert;
std::map<Hazard *, int> hazard_ids;  // Flare has no ids, and uses an address again.
int last_hazard_id;

// Writes JSON objects and lists. Flare's names need no escaping.
struct Json {
  std::ostringstream text;
  bool is_first = true;

  Json() { text << std::setprecision(9); }
  std::ostream &next(const char *key = nullptr) {
    text << (is_first ? "" : ",");
    is_first = false;
    return key ? text << '"' << key << "\":" : text;
  }
  void open(char bracket, const char *key = nullptr) {
    next(key) << bracket;
    is_first = true;
  }
  void close(char bracket) {
    text << bracket;
    is_first = false;
  }
  void number(const char *key, double value) { next(key) << value; }
  void name(const char *key, const std::string &value) { next(key) << '"' << value << '"'; }
  void point(const char *key, FPoint value) { next(key) << '[' << value.x << ',' << value.y << ']'; }
};

int frame_of(Animation *animation) {
  return animation && !animation->frames.empty() ? animation->frames[animation->cur_frame_index] : 0;
}

void write_body(Json &json, Entity *body) {
  StatBlock &stats = body->stats;
  json.point("place", stats.pos);
  json.number("direction", stats.direction);
  json.number("health", stats.hp);
  json.name("animation", body->activeAnimation->name);
  json.number("frame", frame_of(body->activeAnimation));
  json.number("wait", stats.cooldown.getCurrent());
  json.open('[', "effects");
  for (Effect &effect : stats.effects.effect_list) {
    json.open('{');
    json.name("name", effect.id);
    json.number("ticks", effect.timer.getCurrent());
    if (effect.animation && !effect.animation->isCompleted()) json.number("frame", frame_of(effect.animation));
    json.close('}');
  }
  json.close(']');
}

void write_scene(Json &json) {
  json.open('[', "heroes");
  for (Hero &hero : heroes) {
    json.open('{');
    write_body(json, hero.body);
    json.number("mana", hero.body->stats.mp);
    json.number("gold", hero.gold);
    json.number("power", hero.body->current_power);
    json.point("camera", hero.camera.shake);
    if (hero.body->stats.cur_state == StatBlock::ENTITY_POWER) json.point("target", hero.body->act_target);
    json.close('}');
  }
  json.close(']');
  json.open('[', "enemies");
  for (Entity *enemy : enemies) {
    json.open('{');
    write_body(json, enemy);
    json.number("alert", is_alert[enemy]);
    json.number("awake", enemy->stats.encountered);
    json.number("turn", enemy->behavior->turn_timer.getCurrent());
    json.number("fleeing", enemy->behavior->move_to_safe_dist);
    json.number("flight", enemy->stats.flee_timer.getCurrent());
    json.number("rest", enemy->stats.flee_cooldown_timer.getCurrent());
    json.number("gone", enemy->stats.corpse && enemy->stats.corpse_timer.isEnd());
    json.close('}');
  }
  json.close(']');

  std::map<Hazard *, int> living;
  json.open('[', "hazards");
  for (Hazard *hazard : hazards->h) {
    int id = living[hazard] = hazard_ids.count(hazard) ? hazard_ids[hazard] : ++last_hazard_id;
    if (!hazard->activeAnimation || hazard->delay_frames) continue;
    json.open('{');
    json.number("id", id);
    json.number("power", hazard->power_index);
    json.point("place", hazard->pos);
    json.point("step", hazard->speed);
    json.number("look", hazard->animationKind);
    json.number("frame", frame_of(hazard->activeAnimation));
    json.close('}');
  }
  json.close(']');
  hazard_ids = living;

  json.open('[', "loot");
  for (Loot &each : loot->loot) {
    json.open('{');
    json.point("place", each.pos);
    json.number("amount", each.stack.quantity);
    json.number("frame", frame_of(each.animation));
    json.close('}');
  }
  json.close(']');
}

void write_layer(Json &json, const std::string &name, const Map_Layer &layer) {
  json.open('[', name.c_str());
  for (int y = 0; y < mapr->h; y++) {
    json.open('[');
    for (int x = 0; x < mapr->w; x++) json.number(nullptr, layer[x][y]);
    json.close(']');
  }
  json.close(']');
}

void write_map(Json &json) {
  json.name("tile set", mapr->getTileset());
  json.open('[', "boxes");
  for (size_t number = 0; number < mapr->tset.tiles.size(); number++) {
    Tile_Def &tile = mapr->tset.tiles[number];
    if (!tile.tile || !tile.tile->getClip().w) continue;
    Rect clip = tile.tile->getClip();
    json.open('[');
    for (int value : {int(number), clip.w, clip.h, tile.offset.x, tile.offset.y}) json.number(nullptr, value);
    json.close(']');
  }
  json.close(']');
  for (size_t layer = 0; layer < mapr->layers.size(); layer++) {
    write_layer(json, mapr->layernames[layer], mapr->layers[layer]);
  }
  write_layer(json, "collision", mapr->collider.colmap);
}

void add_hero(FPoint place) {
  Avatar *body = pc;
  if (!heroes.empty()) {
    body = new Avatar();
    body->stats = pc->stats;
    body->stats.hero_ally = true;
    body->loadAnimations();
    entitym->entities.push_back(body);
  }
  body->stats.pos = place;
  body->teleport_camera_lock = false;
  mapr->collider.block(place.x, place.y, !MapCollision::IS_ALLY);
  heroes.push_back({body, mapr->cam, 0});
  heroes.back().camera.warpTo(place);
}

void add_enemy(const std::string &file, FPoint place) {
  Entity *enemy = entitym->getEntityPrototype(file);
  enemy->stats.pos = place;
  enemy->stats.direction = rand() % 8;
  mapr->collider.block(place.x, place.y, !MapCollision::IS_ALLY);
  entitym->entities.push_back(enemy);
  enemies.push_back(enemy);
}

// Flare's directions go clockwise from the left of the screen.
void step_hero(Hero &hero, int direction, PowerID power, FPoint aim) {
  pc = hero.body;
  StatBlock &stats = pc->stats;
  if (stats.alive) hero.gold += loot->checkAutoPickup(stats.pos).quantity;
  int keys[] = {Input::LEFT, Input::UP, Input::RIGHT, Input::DOWN};
  for (int side = 0; side < 4; side++) {
    inpt->pressing[keys[side]] = direction >= 0 && (direction - 2 * side + 9) % 8 <= 2;
    inpt->lock[keys[side]] = false;
  }
  pc->action_queue.clear();
  if (power) {
    ActionData action;
    action.power = power;
    action.target = aim.x || aim.y ? FPoint(stats.pos.x + AIM_TILES * aim.x, stats.pos.y + AIM_TILES * aim.y)
                                   : Utils::calcVector(stats.pos, stats.direction, AIM_TILES);
    pc->action_queue.push_back(action);
  }
  pc->logic();
  if (!stats.alive) mapr->collider.unblock(stats.pos.x, stats.pos.y);
  hero.camera.setTarget(stats.pos);
}

Avatar *nearest_hero(FPoint place) {
  auto distance = [&](const Hero &hero) {
    return hero.body->stats.alive ? Utils::calcDist(place, hero.body->stats.pos) : INFINITY;
  };
  auto is_nearer = [&](const Hero &one, const Hero &other) { return distance(one) < distance(other); };
  return std::min_element(heroes.begin(), heroes.end(), is_nearer)->body;
}

// In the order of GameStatePlay::logic, without its menus.
void step(std::istream &controls) {
  for (Hero &hero : heroes) {
    int direction;
    PowerID power;
    FPoint aim;
    controls >> direction >> power >> aim.x >> aim.y;
    step_hero(hero, direction, power, aim);
  }
  for (Entity *enemy : enemies) {
    pc = nearest_hero(enemy->stats.pos);
    enemy->logic();
    is_alert[enemy] = enemy->stats.in_combat || enemy->stats.join_combat;  // An alarm waits for one that is not awake.
  }
  pc = heroes[0].body;
  mapr->cam = heroes[0].camera;  // A critical hit shakes it.
  hazards->logic();
  heroes[0].camera = mapr->cam;
  loot->logic();
  comb->clear();
  mapr->tset.logic();
  for (Hero &hero : heroes) hero.camera.logic();
}

void draw(const Hero &viewer) {
  std::vector<Renderable> standing, lying;
  for (Hero &hero : heroes) hero.body->addRenders(standing);
  for (Entity *enemy : enemies) {
    if (!enemy->stats.corpse) enemy->addRenders(standing);
    else if (!enemy->stats.corpse_timer.isEnd()) enemy->addRenders(lying);
  }
  loot->addRenders(standing, lying);
  hazards->addRenders(standing, lying);
  mapr->cam = viewer.camera;
  render_device->blankScreen();
  mapr->render(standing, lying);
}

void load_map() {
  for (int tick = 0; !(mapr && pc && mapr->getFilename() == getenv("AGORA_FLARE_MAP")); tick++) {
    if (tick > LOADING_TICKS) _exit(1);
    while (gswitch->isLoadingFrame()) continue;
    inpt->handle();
    gswitch->logic();
  }
  // The map lists one of each enemy only so that their pictures are loaded before any fork.
  for (Entity *enemy : entitym->entities) mapr->collider.unblock(enemy->stats.pos.x, enemy->stats.pos.y);
  entitym->entities.clear();
  mapr->collider.unblock(pc->stats.pos.x, pc->stats.pos.y);
}

[[noreturn]] void serve(FILE *in, FILE *out) {
  char *line = nullptr;
  size_t room = 0;
  while (getline(&line, &room, in) > 0) {
    std::istringstream words(line);
    std::string command, file;
    FPoint place;
    size_t number = 0;
    Json json;
    json.open('{');
    words >> command;
    if (command == "begin") {
      words >> number;
      if (pid_t episode = fork()) {
        int status;
        if (waitpid(episode, &status, 0) < 0 || status) _exit(1);
      }
      srand(number);
    } else if (command == "end") {
      _exit(0);  // The parent answers.
    } else if (command == "map") {
      write_map(json);
    } else if (command == "hero") {
      words >> place.x >> place.y;
      add_hero(place);
      write_scene(json);
    } else if (command == "enemy") {
      words >> file >> place.x >> place.y;
      add_enemy(file, place);
      write_scene(json);
    } else if (command == "step") {
      step(words);
      write_scene(json);
    } else if (command == "draw") {
      words >> number;
      draw(heroes.at(number));
    }
    json.close('}');
    fprintf(out, "%s\n", json.text.str().c_str());
    if (command == "draw") {
      SDL_Surface *screen = static_cast<SDLSoftwareRenderDevice *>(render_device)->screen;
      fwrite(screen->pixels, screen->pitch, screen->h, out);
    }
    fflush(out);
  }
  _exit(0);
}

}  // namespace

extern "C" Uint64 SDL_GetPerformanceCounter() {
  if (!gswitch) return reinterpret_cast<Uint64 (*)()>(dlsym(RTLD_NEXT, "SDL_GetPerformanceCounter"))();
  load_map();
  serve(fdopen(atoi(getenv("AGORA_FLARE_IN")), "r"), fdopen(atoi(getenv("AGORA_FLARE_OUT")), "w"));
}
