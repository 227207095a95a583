rate: 8.0 # frames analysed a second, as nearly as a whole stride allows; null analyses every frame
# Frames are resized to about side x side pixels in their own shape. auto is 222, or up to 720 for small actors.
side: auto
flow: fast # DIS preset: ultrafast, fast or medium; or unrefined, which is fast without its refinement
compensate_camera: true # take the camera's motion out of the motion images
compress_motion: true # square-root scale in the motion images; false is linear
