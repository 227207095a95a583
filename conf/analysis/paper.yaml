defaults: [default, _self_]

rate: null
side: 644 # 720x576
flow: medium
compensate_camera: false
compress_motion: false
