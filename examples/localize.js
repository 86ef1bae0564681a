// For a browser. From another origin, start the server with --cors-origin.
//
//   const reply = await localize("https://vps.example", "kitchen", jpegBlob, {
//     key, camera: "PINHOLE 640 480 525 525 320 240", trackingPose: xrView.transform,
//   });
//   if (reply.status === "localized") place(reply.map_from_tracking);

export async function localize(server, map, photo, { key, camera = "", trackingPose } = {}) {
  const body = new FormData();
  body.set("image", photo);
  body.set("camera", camera);
  body.set("convention", "opengl"); // WebXR's and three.js's
  if (trackingPose) {
    const { position: p, orientation: q } = trackingPose; // as it was when the photo was taken
    body.set("tracking_pose", [p.x, p.y, p.z, q.x, q.y, q.z, q.w].join(" "));
  }
  const response = await fetch(`${server}/v1/maps/${encodeURIComponent(map)}/localize`, {
    method: "POST",
    headers: key ? { Authorization: `Bearer ${key}` } : {},
    body,
  });
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.message);
  return reply;
}
