"""reelkeep"""
