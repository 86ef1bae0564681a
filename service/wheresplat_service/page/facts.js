// A reply in words and numbers.

// Times the root of the summed variances. It holds at least 95% of errors, whatever their shape.
const BOUND = 1.96;

export function facts({ position, orientation, covariance, camera, earth, map, timings_ms }) {
  const metric = map.units === "metres";
  const list = (values, digits) => Object.values(values).map((v) => v.toFixed(digits)).join(", ");
  const bound = (...axes) => BOUND * Math.sqrt(axes.reduce((sum, i) => sum + covariance[i][i], 0));
  const short = (value) => Number(value.toPrecision(2));
  const length = (value) => {
    if (!metric) return `${short(value)} units`;
    if (value < 0.01) return `${short(1000 * value)} mm`;
    return value < 1 ? `${short(100 * value)} cm` : `${short(value)} m`;
  };
  const source = camera.source === "request" ? "as given" : camera.source;
  return {
    pose: {
      Position: list(position, 3) + (metric ? " m" : ""),
      Quaternion: list(orientation, 3),
      "Focal length": `${camera.params[0].toFixed(1)} px, ${source}`,
      ...(earth && {
        "On Earth": list([earth.latitude, earth.longitude], 7),
        Heading: `${earth.heading.toFixed(1)}°`,
      }),
    },
    doubt: {
      Position: `± ${length(bound(0, 1, 2))}`,
      Rotation: `± ${short((bound(3, 4, 5) * 180) / Math.PI)}°`,
      "Along x, y, z": [0, 1, 2].map((axis) => length(bound(axis))).join(", "),
      ...(earth && { "Map on Earth": length(earth.georeference_error_m) }),
    },
    timings: Object.fromEntries(
      Object.entries(timings_ms).map(([stage, ms]) => [stage, `${ms.toFixed(1)} ms`]),
    ),
  };
}
