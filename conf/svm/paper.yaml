defaults: [default, _self_]

own_proposals: false
ridge: 1000.0
