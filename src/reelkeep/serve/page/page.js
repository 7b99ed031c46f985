// The entry point. Each module connects its own part of the page.
import "./cameras.js";
import "./classes.js";
import "./live.js";
import "./recognise.js";
import "./recorder.js";
import "./review.js";
import "./stretch.js";
import "./views.js";
import { followModel } from "./model.js";
import { resumeTeaching } from "./teach.js";

await followModel();
resumeTeaching();
