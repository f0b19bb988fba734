/** Everything that can go wrong, in the words that the player reads. */

const PROBLEMS = {
  unreachable: {
    title: "Cannot reach the server",
    detail: "It may have stopped, or your network may be down.",
    retry: "Try again",
  },
  busy: { title: "The server is not ready", detail: "", retry: "Try again" },
  refused: { title: "The server refused to seat you", detail: "", retry: "Try again" },
  expired: {
    title: "Your ticket has expired",
    detail: "Your place was held for a while and then given up.",
    retry: "Get a new ticket",
  },
  "no-webrtc": {
    title: "This browser has no WebRTC",
    detail: "The game's video needs it. Turn it on, or turn off the extension that blocks it, or use another browser.",
    retry: null,
  },
  "no-h264": {
    title: "This browser cannot play H.264",
    detail: "The game's video is H.264 over WebRTC. Use a browser that has it, such as Chrome or Edge.",
    retry: null,
  },
  failed: {
    title: "The video could not connect",
    detail: "The server answered, but the video needs UDP. A firewall, VPN or tunnel may be blocking it.",
    retry: "Try again",
  },
  lost: {
    title: "Connection lost",
    detail: "Your seat was given up, because you were away or idle for too long, or the game has ended.",
    retry: "Reconnect",
  },
  frozen: {
    title: "The video has frozen",
    detail: "No new picture is arriving. This message goes away as soon as one does.",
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
