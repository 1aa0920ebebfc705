<domain type='kvm'>
<name>a</name>
<memory>65536</memory>
<sysinfo type='smbios'><system><entry name='serial'>ds=nocloud</entry></system></sysinfo>
<os>
<uuid>0f1e2d3c-4b5a-4978-8695-a4b3c2d1e0f9</uuid>
<type machine='pc-i440fx-11.0'>hvm</type>
<kernel>/k</kernel>
<smbios mode='sysinfo'/>
</os>
<devices>
<emulator>/usr/bin/qemu-system-x86_64</emulator>
<disk><target dev='hda' bus='ide'/></disk>
<controller type='usb' model='ich9-ehci1'/>
<controller type='usb' model='ich9-uhci1'/>
<interface type='user'><model type='e1000'/></interface>
<channel type='spicevmc'/>
<graphics type='spice' autoport='yes'><listen type='address'/></graphics>
<audio id='1' type='spice'/>
<video>
<model type='qxl'/>
<model type='qxl'/>
</video>
<redirdev type='spicevmc'/>
</devices>
</domain>
