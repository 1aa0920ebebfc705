<domain type='qemu'>
  <name>a</name>
  <memory unit='MB'>9</memory>
  <os firmware='efi'>
    <type machine='q35'>hvm</type>
  </os>
  <cpu mode='host-passthrough'/>
  <launchSecurity type='sev-snp' vcek='no'>
    <policy>0x30000</policy>
    <cbitpos>47</cbitpos>
    <cbitpos>47</cbitpos>
    <hostData>AAAA</hostData>
  </launchSecurity>
</domain>
