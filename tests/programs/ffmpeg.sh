# shellcheck shell=bash
# Packages: ffmpeg
ffmpeg -v warning -f lavfi -i testsrc=duration=1:size=160x120 -f lavfi -i sine=duration=1 \
	-vf drawtext=text=Hello -movflags +faststart a.mp4 2>&1 | sed 's/0x[0-9a-f]*//'
ffprobe -v warning -show_entries stream=codec_name,nb_frames -of csv a.mp4
sha256sum a.mp4
