from reelkeep.timeline.segments import smoothed

promptly_smoothed = smoothed
