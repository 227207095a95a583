defaults: [hms, _self_]

segmentation: { sharpen: false }
