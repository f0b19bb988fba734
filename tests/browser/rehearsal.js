// Starts the page's game on a canvas in place of a video. The test gives the states, and the page waits for no clock.
async (watching) => {
  const { Game } = await import("./static/game.js");
  const world = await (await fetch("v1/world")).json();
  const canvas = Object.assign(document.createElement("canvas"), { width: world.view[0], height: world.view[1] });
  const game = new Game({
    world,
    send: watching ? null : (input) => spy.inputs.push(input),
    onFirstFrame: () => {},
    figures: () => (spy.figures ? Promise.resolve(spy.figures) : undefined),
    signal: new AbortController().signal,
  });
  const [pen, video] = [canvas.getContext("2d"), document.querySelector("video")];
  spy.paint = () => pen.fillRect(0, 0, 1, 1);
  spy.pen = pen;
  spy.take = (state) => game.take((spy.state = state));
  /** Resolves once the page has drawn it. */
  spy.show = async (state) => {
    spy.take(state);
    const painting = setInterval(spy.paint, 20);
    await new Promise((resolve) => video.requestVideoFrameCallback(resolve));
    clearInterval(painting);
  };
  document.getElementById("lobby").hidden = true;
  game.play(canvas.captureStream());
};
