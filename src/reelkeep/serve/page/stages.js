// The page's videos. Each lies on a stage of its own shape, which shows the model's region.
import { make } from "./dom.js";

export const stages = [...document.querySelectorAll(".stage")];
let shown = null;

// A region is X, Y, W and H, in pixels, or in fractions if none is over 1.
export function showRegion(region) {
  shown = region;
  for (const stage of stages) {
    const [box, video] = [stage.querySelector(".region"), stage.querySelector("video")];
    box.hidden = !(region && video.videoWidth);
    if (box.hidden) continue;
    const scale = Math.max(...region) > 1 ? [video.videoWidth, video.videoHeight] : [1, 1];
    const [left, top, width, height] = region.map(
      (value, at) => `${(100 * value) / scale[at % 2]}%`,
    );
    Object.assign(box.style, { left, top, width, height });
  }
}

for (const stage of stages) {
  const video = stage.querySelector("video");
  stage.append(make("div", { className: "region", hidden: true }));
  video.addEventListener("loadstart", () => stage.classList.remove("failed"));
  video.addEventListener("error", () => stage.classList.add("failed"));
  for (const kind of ["loadedmetadata", "resize"]) {
    video.addEventListener(kind, () => {
      // A browser that knows only the sound's codec loads the file, but without a picture.
      stage.classList.toggle("failed", !video.videoWidth && !video.srcObject);
      if (video.videoWidth)
        stage.style.setProperty("--ratio", video.videoWidth / video.videoHeight);
      showRegion(shown);
    });
  }
}
