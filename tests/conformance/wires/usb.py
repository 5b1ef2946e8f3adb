def intercept(rig, model):
    speak, receive, control, size = model.speak, model.receive, model.control, model.report_bytes

    def carry(request, reports):
        rig.requests += [request] if request else []
        sent = b"".join(reports)
        data = rig.wire(request, sent)
        return reports if data == sent else [data[at : at + size] for at in range(0, len(data), size)]

    def report(value):
        rig.requests.append(request := value.to_bytes(2))
        return rig.wire(request, get_report(value))

    get_report, model.get_report = model.get_report, report
    model.speak = lambda: carry(None, speak())
    model.receive = lambda data: carry(data, receive(data))
    model.control = lambda *request: carry(request[-1], control(*request))
