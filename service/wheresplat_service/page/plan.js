// The map from above, with the camera, what it sees, and a scale bar.

const INSET = 0.05; // of the canvas, kept clear round the camera
const CONE = 0.2; // of the canvas

const xyz = ({ x, y, z }) => [x, y, z];

export function drawPlan(canvas, plan, reply) {
  const context = canvas.getContext("2d");
  const side = canvas.width;
  context.clearRect(0, 0, side, side);
  if (!plan) return;
  const colour = (name) => getComputedStyle(canvas).getPropertyValue(name);
  const onPlan = ([x, y, z]) => plan.pixels_from_world.map(([a, b, c, d]) => a * x + b * y + c * z + d);
  const poses = reply?.position ? [reply] : (reply?.candidates ?? []);

  // Zoom out if a camera stands outside the plan.
  const size = plan.image.width;
  const offsets = poses.flatMap(({ position }) => onPlan(xyz(position)).map((v) => Math.abs(v - size / 2)));
  const zoom = Math.min(side / size, (side * (0.5 - INSET)) / Math.max(1, ...offsets));
  const onCanvas = (pixel) => pixel.map((value) => (value - size / 2) * zoom + side / 2);
  const place = (point) => onCanvas(onPlan(point));
  const perUnit = zoom * Math.hypot(...plan.pixels_from_world[0].slice(0, 3));
  const dot = ([x, y], radius, fill) => {
    context.fillStyle = fill;
    context.beginPath();
    context.arc(x, y, radius, 0, 2 * Math.PI);
    context.fill();
  };

  context.globalAlpha = poses.length ? 0.8 : 1;
  context.drawImage(plan.image, ...onCanvas([0, 0]), size * zoom, size * zoom);
  context.globalAlpha = 1;
  for (const camera of plan.cameras) {
    dot(onCanvas(camera), 7.5, colour("--page"));
    dot(onCanvas(camera), 5, colour("--text"));
  }
  for (const point of reply?.details?.match_points ?? []) dot(place(point), 3.5, colour("--match"));

  for (const { position, orientation, camera } of poses) {
    const centre = place(xyz(position));
    const reach = (CONE * side) / perUnit;
    const corners = rays(camera).map((ray) =>
      place(rotate(orientation, ray).map((value, axis) => xyz(position)[axis] + reach * value)),
    );
    context.fillStyle = `${colour("--camera")}38`;
    context.strokeStyle = colour("--camera");
    context.lineWidth = 3;
    context.lineJoin = "round";
    corners.forEach((corner, index) => {
      context.beginPath();
      for (const point of [centre, corner, corners[(index + 1) % 4]]) context.lineTo(...point);
      context.closePath();
      context.fill();
      context.stroke();
    });
    dot(centre, 22, "white");
    dot(centre, 15, colour("--camera"));
  }
  drawScale(context, perUnit, plan.info.units === "metres" ? "m" : "units", colour("--text"));
}

/** Through the picture's corners. A rival pose comes with no camera, so it gets a typical one. */
function rays(camera = { width: 4, height: 3, params: [4] }) {
  const [x, y] = [camera.width, camera.height].map((side) => side / 2 / camera.params[0]);
  return [[-x, -y, 1], [x, -y, 1], [x, y, 1], [-x, y, 1]];
}

function rotate({ x, y, z, w }, vector) {
  const cross = ([a, b, c]) => [y * c - z * b, z * a - x * c, x * b - y * a];
  const once = cross(vector);
  const twice = cross(once);
  return vector.map((value, axis) => value + 2 * (w * once[axis] + twice[axis]));
}

function drawScale(context, perUnit, unit, colour) {
  const side = context.canvas.width;
  const most = side / 5 / perUnit;
  const power = 10 ** Math.floor(Math.log10(most));
  const length = power * [5, 2, 1].find((step) => step * power <= most);
  context.fillStyle = colour;
  context.fillRect(36, side - 40, length * perUnit, 5);
  context.font = "600 32px Inter, system-ui, sans-serif";
  context.fillText(`${Number(length.toPrecision(1))} ${unit}`, 36, side - 56);
}
