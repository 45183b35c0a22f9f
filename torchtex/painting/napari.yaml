name: torchtex
display_name: torchtex
contributions:
  commands:
    - id: torchtex.paint
      title: Paint and segment
      python_name: torchtex.painting.panel:Panel
  widgets:
    - command: torchtex.paint
      display_name: Paint and segment
