<domain type='kvm' xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'>
  <name>a</name>
  <metadata>
    <nsev:guest xmlns:nsev='urn:nsev:guest:1' attestation='software'>
      <nsev:rendered stack='upstream' mechanism='virtualization' variant='sev-snp'>
        <nsev:change what='loader' value='/a'/>
        <nsev:change what='emulator' value='/a' was='/b'/>
        <nsev:change what='qemu-arguments' value='-machine confidential-guest-support='/>
        <nsev:launch-security type='sev-snp'>
          <nsev:policy>b0000</nsev:policy>
        </nsev:launch-security>
      </nsev:rendered>
    </nsev:guest>
  </metadata>
  <memory>4096</memory>
  <os>
    <type>hvm</type>
    <loader>/a</loader>
    <kernel>/k</kernel>
  </os>
  <devices>
    <emulator>/a</emulator>
  </devices>
  <qemu:commandline>
    <qemu:arg value='-machine'/>
    <qemu:arg value='confidential-guest-support='/>
  </qemu:commandline>
</domain>
