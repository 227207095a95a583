rate: 8.0 # frames analysed a second, as nearly as a whole stride allows; null analyses every frame
side: 222 # frames are resized to about side x side pixels in their own shape; raise it for small actors
flow: fast # DIS preset: ultrafast, fast or medium
compensate_camera: true # take the camera's motion out of the motion images
compress_motion: true # square-root scale in the motion images; false is linear
