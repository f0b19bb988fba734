/** Everything that can go wrong, in the words that the player reads. */

const PROBLEMS = {
  unreachable: {
    title: "Cannot reach the server",
    detail: "It may have stopped, or your network may be down.",
    retry: "Try again",
  },
  busy: { title: "The server is not ready yet", detail: "", retry: "Try again" },
  full: { title: "The server is full", detail: "", retry: "Try again" },
  refused: { title: "You cannot join", detail: "", retry: null },
  unknown: {
    title: "The server has restarted",
    detail: "Your place and your game were not kept. This also happens after a long time away.",
    retry: null,
  },
  idle: {
    title: "You were idle for too long",
    detail: "Your seat was given up, since you had not moved or pressed anything for a while.",
    retry: "Join again",
  },
  away: {
    title: "Your place was given up",
    detail: "The server did not hear from this page for too long.",
    retry: "Join again",
  },
  unused: {
    title: "Your seat went to someone else",
    detail: "The video had not connected, and others were waiting.",
    retry: "Join again",
  },
  queue_full: { title: "The queue is full", detail: "Your place in it went to someone else.", retry: "Join again" },
  cancelled: {
    title: "Your place was given up",
    detail: "It was cancelled from another tab, or by whoever gave you the ticket.",
    retry: "Join again",
  },
  game_ended: { title: "The game has ended", detail: "Its players have left.", retry: "Watch again" },
  replaced: { title: "You are playing in another tab", detail: "A seat has one picture at a time.", retry: "Play here" },
  blocked: { title: "Tap to start the video", detail: "This browser plays video only when asked.", retry: "Start" },
  failed: {
    title: "The video could not connect",
    detail: "The server answered, but neither WebRTC nor a WebSocket got through. A proxy may be blocking them.",
    retry: "Try again",
  },
  lost: { title: "Connection lost", detail: "The server has not answered for a long time.", retry: "Reconnect" },
  frozen: {
    title: "The video has frozen",
    detail: "No new picture is arriving. If none comes in a few seconds, the page reconnects by itself.",
    retry: "Reconnect",
  },
  unexpected: { title: "Something went wrong", detail: "", retry: "Try again" },
};

const SEAT_GONE = ["unknown", "idle", "away", "unused", "queue_full", "cancelled", "game_ended"];

export class Problem extends Error {
  /**
   * @param {keyof typeof PROBLEMS} code
   * @param {string} [detail] The server's own explanation, if it gave one.
   */
  constructor(code, detail) {
    super(detail || PROBLEMS[code].detail);
    this.code = code;
    this.title = PROBLEMS[code].title;
    /** The label of the button that tries again, or null where that cannot help. */
    this.retry = PROBLEMS[code].retry;
    this.seatGone = SEAT_GONE.includes(code);
  }

  /** @param {unknown} error */
  static from(error) {
    if (error instanceof Problem) return error;
    console.error(error);
    return new Problem("unexpected", String(error));
  }
}
