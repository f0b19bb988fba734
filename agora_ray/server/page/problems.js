/** Everything that can go wrong, in the words that the player reads. */

const PROBLEMS = {
  unreachable: {
    title: "Cannot reach the server",
    detail: "It may have stopped, or your network may be down.",
    retry: "Try again",
  },
  busy: { title: "The server is not ready", detail: "", retry: "Try again" },
  refused: { title: "The server refused to seat you", detail: "", retry: null },
  expired: {
    title: "Your ticket has expired",
    detail: "Your place was held for a while and then given up.",
    retry: "Get a new ticket",
  },
  failed: {
    title: "The video could not connect",
    detail: "The server answered, but neither WebRTC nor a WebSocket got through. A proxy may be blocking them.",
    retry: "Try again",
  },
  lost: {
    title: "Connection lost",
    detail: "Your seat was given up, because you were away or idle for too long, or the game has ended.",
    retry: "Reconnect",
  },
  over: { title: "The game has ended", detail: "Its players have left, or you were away for long.", retry: "Watch again" },
  frozen: {
    title: "The video has frozen",
    detail: "No new picture is arriving. If none comes in a few seconds, the page reconnects by itself.",
    retry: "Reconnect",
  },
  unexpected: { title: "Something went wrong", detail: "", retry: "Try again" },
};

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
  }

  /** @param {unknown} error */
  static from(error) {
    if (error instanceof Problem) return error;
    console.error(error);
    return new Problem("unexpected", String(error));
  }
}
