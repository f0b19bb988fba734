/** The shapes of what the server sends and takes. Types only. */

/**
 * @typedef {[number, number]} Point
 * @typedef {Record<string, number>} Attributes
 * @typedef {{button: string, name: string, cooldown: number, range: number}} Ability In seconds, and tiles.
 * @typedef {{name: string, colour: string, half: number, tall?: boolean}} Tile `half` is half the side of its obstacle,
 *   or 0. A `tall` one stops shots.
 *
 * @typedef {object} Kind
 * @property {string} name
 * @property {Ability[]} abilities
 * @property {number} health In points.
 * @property {boolean} has_health
 * @property {boolean} tank Up and down drive it the way it faces, and left and right turn it.
 * @property {number} directions Those that it can move in, or 0 for any.
 * @property {boolean} aims If not, it strikes the way it faces.
 *
 * @typedef {object} World
 * @property {string} name
 * @property {string} credit Who made the game, and its licence. It may be empty.
 * @property {Kind[]} kinds
 * @property {string[]} buttons
 * @property {string[]} environments
 * @property {Point} view
 * @property {{size: number, grid: boolean, projection: [Point, Point], tiles: Tile[]}} map
 * @property {number} seats
 * @property {number} tick_rate
 * @property {number} step_ticks With 2, both frames of an update show the same step.
 * @property {Point | null} camera The middle of a view that does not follow its player.
 * @property {string | null} public_url
 * @property {boolean} learned_rules Whether the game is learned whole. Only then do states have attributes.
 * @property {boolean} [recording] Whether this is the real game, whose play is being recorded.
 * @property {boolean} [players_return] Whether a player who is out may get a body again within the same game.
 *
 * @typedef {{name?: string, kind?: string, environment?: string, room?: string, spectate?: boolean}} Wish
 * @typedef {Wish & {ticket?: string}} TicketRequest With the ticket, if one is issued already.
 * @typedef {{token: string, whep_url: string, socket_url: string, ice_servers: RTCIceServer[]}} Access
 * @typedef {{room: string, private: boolean, playing: number, client: string}} Company
 * @typedef {{ticket: string, state: "matched", seat: number | null} & Company & Access} Seat
 * @typedef {{ticket: string, state: "queued", position: number, waits_for: "server" | "room" | "party"}} Queued
 * @typedef {"idle" | "away" | "unused" | "queue_full" | "game_ended"} Cause
 * @typedef {Seat | Queued | {ticket: string, state: "expired" | "cancelled", cause?: Cause}} Ticket
 * @typedef {{players: string[], environment: string | null, started: boolean}} Room
 *
 * @typedef {{move: Point, aim?: Point, buttons: string[], presses: Record<string, number>}} Input
 *
 * @typedef {object} Figures A connection's, with null for what is not known.
 * @property {"WebRTC" | "WebRTC through TURN" | "WebSocket" | null} transport
 * @property {string | null} codec
 * @property {number | null} fps
 * @property {number | null} kbps
 * @property {number | null} loss From 0 to 1.
 * @property {number | null} roundTripMs
 * @property {number | null} inputMs From an input to the state that acknowledges it.
 *
 * @typedef {object} You
 * @property {number} seat
 * @property {string} kind
 * @property {boolean} alive
 * @property {Point} position
 * @property {number} health
 * @property {Point} screen
 * @property {Point} facing A direction on the screen.
 * @property {Record<string, number>} cooldowns The share that remains, by button.
 * @property {number} respawn Seconds.
 * @property {string | null} [cause] Of its death: a kind or a tile.
 * @property {Attributes} [attributes]
 *
 * @typedef {object} Entity
 * @property {number} slot
 * @property {number} id
 * @property {string} kind
 * @property {string} role
 * @property {boolean} friendly
 * @property {number} health
 * @property {Point} screen Its feet, in the view's pixels.
 * @property {number} height
 *
 * @typedef {{seat: number, name: string, kind: string, alive: boolean, health: number, position: Point,
 *   attributes?: Attributes}} Member
 * @typedef {{name: string, direction: Point, distance: number, position: Point, health?: number, points?: number,
 *   left?: number}} Goal
 * @typedef {{number: number, tick: number, type: string, slot: number, by: number, value: number}} WorldEvent
 *
 * @typedef {object} State
 * @property {number} tick
 * @property {number} ack
 * @property {boolean} [reconnect] The server asks for a new connection.
 * @property {number} rtp The RTP timestamp of the update's second frame.
 * @property {string} environment
 * @property {number} stage Portals taken.
 * @property {{start: number, tiles: string, near?: {corner: Point, tiles: string}} | null} map A slice of the rows laid
 *   end to end, a byte a tile, in base64. On a large map, also the square around the player.
 * @property {You} you
 * @property {Member[]} party
 * @property {Entity[]} entities
 * @property {number} agents Those alive in the whole world.
 * @property {Goal | null} goal
 * @property {WorldEvent[]} events
 * @property {Attributes} [attributes] The world's.
 * @property {number | null} [next_game] Seconds until it starts, or null while one is being played.
 */

export {};
