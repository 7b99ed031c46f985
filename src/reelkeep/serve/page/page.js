// The entry point. Each module connects its own part of the page.
import "./classes.js";
import "./live.js";
import "./recognise.js";
import "./recorder.js";
import "./stretch.js";
import { followModel } from "./model.js";
import { resumeTeaching } from "./teach.js";

await followModel();
resumeTeaching();
