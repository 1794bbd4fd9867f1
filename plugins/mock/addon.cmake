add_addon(mock plugins/mock/addon.cc)
