apiVersion: example.com/v1
kind: Widget
metadata: {name: sign, namespace: widgets}
spec: {colour: red, text: Open}
