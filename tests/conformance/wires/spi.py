def intercept(rig, model):
    transfer = model.transfer

    def through_wire(data, mode, speed_hz):
        rig.requests.append(data)
        return rig.wire(data, transfer(data, mode, speed_hz))[: len(data)]

    model.transfer = through_wire
