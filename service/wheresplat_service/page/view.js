// The photo on the left of the slider, and the render on its right.

export function drawView(canvas, { sent, render, matches, degrees }, split, showMatches) {
  const { width, height } = render;
  [canvas.width, canvas.height] = degrees % 180 ? [height, width] : [width, height];
  const context = canvas.getContext("2d");
  // Poses and matches describe the pixels as stored; people want to see them upright.
  const upright = new DOMMatrix()
    .translate(canvas.width / 2, canvas.height / 2)
    .rotate(-degrees)
    .translate(-width / 2, -height / 2);

  context.setTransform(upright);
  context.drawImage(render, 0, 0);
  context.resetTransform();
  context.rect(0, 0, split * canvas.width, canvas.height);
  context.clip();
  context.setTransform(upright);
  context.drawImage(sent, 0, 0, width, height);

  context.fillStyle = getComputedStyle(canvas).getPropertyValue("--match");
  context.strokeStyle = "#04281899";
  context.lineWidth = 1.5;
  for (const [x, y] of showMatches ? matches : []) {
    context.beginPath();
    context.arc(x, y, 3.5, 0, 2 * Math.PI);
    context.fill();
    context.stroke();
  }
}
